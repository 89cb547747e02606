package integration

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

// BenchmarkDiskOvershoot reports how far a writer at full speed gets beyond the limit.
func BenchmarkDiskOvershoot(b *testing.B) {
	const limit, mebibyte = 256 << 20, 1 << 20
	for _, files := range []int{0, 60_000} {
		for _, writer := range []struct{ name, script string }{
			{"one file", "dd if=/dev/zero of=out/f bs=1M count=4000"},
			{"a process a file", "for i in $(seq 4000); do head -c 1M /dev/zero > out/$i; done"},
		} {
			b.Run(fmt.Sprintf("%s beside %d files", writer.name, files), func(b *testing.B) {
				lease := newLease(b, container.Spec{Storage: container.StorageDisk, WorkdirSize: limit})
				sh(b, lease, fmt.Sprintf("mkdir tree; cd tree; seq %d | xargs -r touch", files))
				var beyond []float64
				for b.Loop() {
					sh(b, lease, "rm -rf out; mkdir out")
					if res := execute(b, lease, container.Shell(writer.script)); res.Limit != container.LimitDisk {
						b.Fatalf("the writer ended %s, with the limit %q", res.Status, res.Limit)
					}
					used, err := strconv.Atoi(sh(b, lease, "du -sB1 . | cut -f1"))
					check(b, err)
					beyond = append(beyond, float64(used+512*files-limit)/mebibyte)
				}
				slices.Sort(beyond)
				b.ReportMetric(beyond[len(beyond)/2], "median-MiB")
				b.ReportMetric(beyond[len(beyond)-1], "max-MiB")
			})
		}
	}
}

// BenchmarkDiskLimitCost reports the time of a plain job on disk, over that with no limit.
func BenchmarkDiskLimitCost(b *testing.B) {
	var pools [2]*pool.Pool
	for i, size := range []int64{0, -1} {
		pools[i] = newPool(b, pool.Config{MaxSize: 1, Spec: container.Spec{Storage: container.StorageDisk, WorkdirSize: size}})
	}
	var times [2][]time.Duration
	for b.Loop() {
		for i, p := range pools {
			begun := time.Now()
			runJob(b, p)
			times[i] = append(times[i], time.Since(begun))
		}
	}
	median := func(i int) float64 { return float64(slices.Sorted(slices.Values(times[i]))[len(times[i])/2]) }
	b.ReportMetric(median(0)/median(1), "ratio")
}
