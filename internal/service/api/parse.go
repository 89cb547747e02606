package api

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// strict adds to the library's own refusals: duplicate keys, keys in another
// case, invalid UTF-8 and lone surrogates.
var strict = json.JoinOptions(
	json.RejectUnknownMembers(true),
	// A null argument or environment value would silently become "".
	json.WithUnmarshalers(json.UnmarshalFromFunc(func(dec *jsontext.Decoder, s *string) (err error) {
		*s, err = decodeString(dec, errWantString)
		return err
	})),
)

var errWantString = errors.New("want a string")

// ParseJob reads one job. Its error is of [KindInvalid] and names the key at
// fault; the job then holds only its ID and Meta, if those could be read.
func ParseJob(text []byte) (Job, error) {
	var job Job
	var err error
	if jsontext.Value(text).Kind() != '{' {
		err = fmt.Errorf(`want a JSON object such as {"cmd": "echo hi"}, got %.40q`, bytes.TrimSpace(text))
	} else if err = unmarshal(text, &job); err == nil {
		err = job.Validate()
	}
	if err != nil {
		job, err = salvage(text), &Error{Kind: KindInvalid, Err: err}
	}
	if job.ID.Kind() == 'n' {
		job.ID = nil
	}
	return job, err
}

func unmarshal(text []byte, into any) error {
	if err := checkEntries(text); err != nil {
		return err
	}
	return explain(json.Unmarshal(text, into, strict))
}

// salvage reads what lets a caller recognise a bad job, up to the first
// fault of syntax.
func salvage(text []byte) Job {
	var own struct {
		ID   jsontext.Value `json:"id"`
		Meta jsontext.Value `json:"meta"`
	}
	_ = json.Unmarshal(text, &own, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	var job Job
	if isSound("id", own.ID) {
		job.ID = own.ID
	}
	if isSound("meta", own.Meta) {
		job.Meta = own.Meta
	}
	return job
}

func isSound(key string, value jsontext.Value) bool {
	return checkEntries(fmt.Appendf(nil, "{%q:%s}", key, []byte(value))) == nil && value.IsValid()
}

// explain restates the library's error in the terms of the job format.
func explain(err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		switch {
		case errors.Is(err, jsontext.ErrDuplicateName):
			return at(syntax.JSONPointer.Parent(), "duplicate key %.80q", syntax.JSONPointer.LastToken())
		case errors.Is(err, io.ErrUnexpectedEOF):
			return errors.New("the JSON ends too early: a job takes one line, as `jq -c` prints it")
		}
		return at(syntax.JSONPointer, "invalid JSON at byte %d: %v", syntax.ByteOffset+1, syntax.Err)
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, json.ErrUnknownName):
		key := semantic.JSONPointer.LastToken()
		return at(semantic.JSONPointer.Parent(), "unknown key %.80q; %s", key, suggestKey(key, semantic.GoType))
	case isText(semantic):
		return at(semantic.JSONPointer, "%v", errWantString)
	case semantic.Err != nil:
		return at(semantic.JSONPointer, "%v", semantic.Err)
	}
	return at(semantic.JSONPointer, "want %s", jsonType(semantic.GoType))
}

// isText reports whether a type that is read from text met another kind of value.
func isText(e *json.SemanticError) bool {
	return e.GoType == reflect.TypeOf(Command{}.Keep).Elem() && e.JSONKind != '"'
}

func jsonType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Map, reflect.Struct:
		return "an object"
	case reflect.Slice:
		return "an array"
	case reflect.Int:
		return "a whole number"
	case reflect.Float64:
		return "a number"
	case reflect.Bool:
		return "true or false"
	default:
		return "a string"
	}
}

func keysOf(object reflect.Type) (keys []string) {
	for _, field := range reflect.VisibleFields(object) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			keys = append(keys, name)
		}
	}
	return keys
}

func suggestKey(key string, object reflect.Type) string {
	keys := keysOf(object)
	if near := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(key)), "-", "_"); slices.Contains(keys, near) {
		return fmt.Sprintf("did you mean %q?", near)
	}
	return "the keys are " + strings.Join(keys, ", ")
}

// at puts a location, such as steps[2].env["K"], before a complaint.
func at(pointer jsontext.Pointer, format string, args ...any) error {
	var location, parent string
	for token := range pointer.Tokens() {
		_, notIndex := strconv.ParseUint(token, 10, 32)
		switch {
		case parent == "files" || parent == "env":
			location += fmt.Sprintf("[%.80q]", token)
			token = ""
		case notIndex == nil:
			location += "[" + token + "]"
		default:
			location += fmt.Sprintf(".%.80s", token)
		}
		if parent = token; len(location) > 200 {
			break
		}
	}
	if location == "" {
		return fmt.Errorf(format, args...)
	}
	return fmt.Errorf("%s: %s", strings.TrimPrefix(location, "."), fmt.Sprintf(format, args...))
}
