package api

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/warmpool/warmpool/demux"
)

// A new key fails this test until Inherit and ToCmd know it.
func TestEveryKeyIsInheritedAndReachesTheContainer(t *testing.T) {
	samples := []any{2, true, "x", []string{"x"}, map[string]string{"A": "x"}, new(demux.Tail), Stdin{Path: "x"}, new(Expect)}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Command]()) {
		if field.Anonymous {
			continue
		}
		i := slices.IndexFunc(samples, func(sample any) bool { return reflect.TypeOf(sample).ConvertibleTo(field.Type) })
		if i < 0 {
			t.Fatalf("there is no sample for %s", field.Name)
		}
		var c Command
		reflect.ValueOf(&c).Elem().FieldByIndex(field.Index).Set(reflect.ValueOf(samples[i]).Convert(field.Type))
		own := field.Name == "Cmd" || field.Name == "Stdin" || field.Name == "Expect"
		if inherited := reflect.DeepEqual(Command{}.Inherit(c), c); inherited == own {
			t.Errorf("%s: inherited is %v", field.Name, inherited)
		}
		if reflect.DeepEqual(c.ToCmd(Streams{}), Command{}.ToCmd(Streams{})) {
			t.Errorf("ToCmd drops %s", field.Name)
		}
	}
}

func TestAFlagIsNamedAfterItsKey(t *testing.T) {
	ofScript := keysOf(reflect.TypeFor[Script]())
	for _, flag := range new(Command).Flags() {
		key := cmp.Or(flag.Key, strings.ReplaceAll(flag.Name, "-", "_"))
		if !slices.Contains(CommandKeys(), key) || flag.OfScript != slices.Contains(ofScript, key) {
			t.Errorf("--%s does not fit the keys of Command and Script", flag.Name)
		}
	}
}

func TestAWrongTypeNamesTheRightOne(t *testing.T) {
	err := Parse([]byte(`{"cmd": "x", "merge_stderr": "yes"}`), new(Exec))
	if err == nil || err.Error() != "merge_stderr: want true or false" {
		t.Errorf("got %v", err)
	}
}
