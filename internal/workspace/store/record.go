package store

import "unicode/utf8"

// recordJSON is a [Record] as its file holds it. JSON would change text that is
// not UTF-8, so such a value is there a second time, as base64.
type recordJSON struct {
	Record
	ExactEnv      map[string][]byte `json:"env_base64,omitempty"`
	ExactShellEnv map[string][]byte `json:"shell_env_base64,omitempty"`
	ExactShellDir []byte            `json:"shell_dir_base64,omitempty"`
}

func newRecordJSON(r Record) recordJSON {
	file := recordJSON{Record: r, ExactEnv: notUTF8(r.Env), ExactShellEnv: notUTF8(r.Shell.Env)}
	if !utf8.ValidString(r.Shell.Dir) {
		file.ExactShellDir = []byte(r.Shell.Dir)
	}
	return file
}

func notUTF8(env map[string]string) map[string][]byte {
	exact := map[string][]byte{}
	for name, value := range env {
		if !utf8.ValidString(value) {
			exact[name] = []byte(value)
		}
	}
	return exact
}

func (f recordJSON) record() Record {
	restore := func(env map[string]string, exact map[string][]byte) {
		for name := range env {
			if value, ok := exact[name]; ok {
				env[name] = string(value)
			}
		}
	}
	restore(f.Env, f.ExactEnv)
	restore(f.Shell.Env, f.ExactShellEnv)
	if f.ExactShellDir != nil {
		f.Shell.Dir = string(f.ExactShellDir)
	}
	return f.Record
}
