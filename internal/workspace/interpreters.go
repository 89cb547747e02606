package workspace

import "slices"

// maxInterpreters is how many names a record has, of this container and of earlier ones.
const maxInterpreters = 64

// NoteInterpreter records whether a caller counts on an interpreter's variables, so that
// their loss can be told in a later container. It returns what was recorded before.
func (w *Workspace) NoteInterpreter(name string, hasState bool) (hadState bool) {
	w.locked(func() {
		names := w.record.Interpreters
		if hadState = slices.Contains(names, name); hasState && !hadState {
			w.record.Interpreters = append(slices.Clone(names[max(len(names)-maxInterpreters+1, 0):]), name)
		} else if hadState && !hasState {
			w.record.Interpreters = slices.DeleteFunc(slices.Clone(names), func(each string) bool { return each == name })
		}
	})
	if hasState != hadState {
		w.flushSoon("an interpreter's name")
	}
	return hadState
}
