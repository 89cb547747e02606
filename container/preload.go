package container

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/warmpool/warmpool/internal/sandbox/python"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// ErrPreload means that a container could not start the interpreter of [Spec.Preload].
var ErrPreload = wire.ErrPreload

var moduleName = regexp.MustCompile(`^[\pL_][\pL\pN_]*(\.[\pL\pN_]+)*$`)

// preloadImports returns the modules that Preload names.
func (s Spec) preloadImports() ([]string, error) {
	language, list, hasList := strings.Cut(s.Preload, ":")
	if s.Preload != "" && language != "python" {
		return nil, fmt.Errorf("preload %.80q: want python, or python:MODULE,MODULE", s.Preload)
	}
	var imports []string
	for name := range strings.SplitSeq(list, ",") {
		if name = strings.TrimSpace(name); moduleName.MatchString(name) {
			imports = append(imports, name)
		} else if hasList {
			return nil, fmt.Errorf("preload: %.80q is not a name that Python can import, such as numpy or scipy.stats", name)
		}
	}
	return imports, nil
}

// preloadArgs returns the arguments of the interpreter to keep, or nil.
func (s Spec) preloadArgs() []string {
	if s.Preload == "" {
		return nil
	}
	imports, _ := s.preloadImports() // s is normalized
	args := python.ForkServer(imports)
	for _, m := range s.Mounts {
		args = append(args, m.Target)
	}
	return args
}
