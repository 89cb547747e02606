package container

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// Ulimit is a limit of setrlimit(2) on each process. A negative value is no limit.
type Ulimit struct {
	// Name is as in Docker's --ulimit: "nofile", "stack", "core", "fsize", …
	Name       string
	Soft, Hard int64
}

// resources has Linux's numbers, on amd64 and arm64. It lacks "locks", by which the guest tells commands apart.
var resources = map[string]int{
	"cpu": 0, "fsize": 1, "data": 2, "stack": 3, "core": 4, "rss": 5, "nproc": 6, "nofile": 7, "memlock": 8, "as": 9,
	"sigpending": 11, "msgqueue": 12, "nice": 13, "rtprio": 14, "rttime": 15,
}

// planUlimits lets the last of a name win.
func planUlimits(limits []Ulimit) ([]wire.Ulimit, error) {
	value := func(n int64) uint64 {
		if n < 0 {
			return math.MaxUint64
		}
		return uint64(n)
	}
	var planned []wire.Ulimit
	for _, limit := range limits {
		resource, known := resources[limit.Name]
		if !known {
			return nil, fmt.Errorf("ulimit %.40q: want one of %s", limit.Name, strings.Join(slices.Sorted(maps.Keys(resources)), ", "))
		} else if value(limit.Soft) > value(limit.Hard) {
			return nil, fmt.Errorf("ulimit %s: the soft limit, %d, is above the hard one, %d", limit.Name, limit.Soft, limit.Hard)
		}
		planned = slices.DeleteFunc(planned, func(earlier wire.Ulimit) bool { return earlier.Name == limit.Name })
		planned = append(planned, wire.Ulimit{Name: limit.Name, Resource: resource, Soft: value(limit.Soft), Hard: value(limit.Hard)})
	}
	return planned, nil
}

// raisedUlimits returns the hard limits that may be above an engine's own, and that
// do the guest no harm. Only the engine can raise one.
func raisedUlimits(limits []wire.Ulimit) map[string]int64 {
	const plenty = 1 << 16
	raised := map[string]int64{}
	for _, limit := range limits {
		if slices.Contains([]string{"memlock", "msgqueue", "nice", "rtprio"}, limit.Name) ||
			slices.Contains([]string{"nofile", "nproc", "sigpending"}, limit.Name) && limit.Hard >= plenty {
			raised[limit.Name] = int64(limit.Hard)
		}
	}
	return raised
}
