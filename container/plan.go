package container

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/google/uuid"

	"github.com/warmpool/warmpool/internal/sandbox"
	"github.com/warmpool/warmpool/internal/sandbox/accounts"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/paths"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
	"github.com/warmpool/warmpool/security"
)

// owner tells this process's containers from those of other hosts.
var owner = uuid.NewString()

func newBlueprint(s Spec, l layout, image driver.Image, engine driver.Info) (*sandbox.Blueprint, error) {
	scratch, err := planScratch(s, l)
	if err != nil {
		return nil, err
	}
	ulimits, _ := planUlimits(s.Ulimits) // s is normalized

	var mounts []driver.Mount
	for _, m := range s.Mounts {
		mounts = append(mounts, driver.Mount{Source: m.Source, Target: m.Target, Writable: m.Writable, Relabel: string(m.Relabel)})
	}
	keepID, err := sandbox.PlanMountOwner(mounts, l.UID, s.User == "", engine.IDs)
	if err != nil {
		return nil, err
	}

	b := &sandbox.Blueprint{Want: security.Boundary{
		Isolated: true, UID: l.UID, GID: l.GID,
		Capabilities: s.CapAdd, NoNewPrivileges: true, Seccomp: true, CanKill: true,
		ReadOnlyRoot: !s.WritableRoot, Network: s.Network == NetworkFull,
		Memory: max(s.Memory, 0), Pids: max(s.PidsLimit, 0),
		CPUs: max(s.CPUs, 0),
	}}
	if !engine.Cluster {
		b.Want.CPUs = min(b.Want.CPUs, float64(engine.CPUs)) // engines refuse more than they have
	}
	b.Plan = driver.Plan{
		Image: image, UID: l.UID, GID: l.GID, KeepID: keepID, Groups: l.Groups, Login: l.Name,
		Labels: map[string]string{driver.LabelOwner: owner, driver.LabelPool: uuid.NewString()},
		Memory: b.Want.Memory, CPUs: b.Want.CPUs, CPUShares: s.CPUShares, Ulimits: raisedUlimits(ulimits),
		Hostname: s.Hostname, Hosts: s.Hosts,
		Network: b.Want.Network, WritableRoot: s.WritableRoot, CapAdd: s.CapAdd,
		Scratch: scratch, Mounts: mounts,
	}
	if l.assumed && !s.mounted(l.workdir) && l.workdir != "/tmp" {
		b.Plan.Vacant = l.workdir
	}
	if l.added && !s.mounted(accounts.PasswdFile) && !s.mounted(accounts.GroupFile) {
		b.Plan.Entry.Name, b.Plan.Entry.Home = l.Name, cmp.Or(l.homeName, l.Home)
	}
	maps.Copy(b.Plan.Labels, s.Labels)
	if s.PidsLimit > 0 {
		b.Plan.Pids = s.PidsLimit + wire.GuestPids
	}

	b.Setup = wire.Setup{
		Workdir:     l.workdir,
		Home:        l.Home,
		Env:         map[string]string{"HOME": cmp.Or(l.homeName, l.Home)},
		EnvDefaults: defaultEnv(l.Name, cmp.Or(b.Want.CPUs, float64(engine.CPUs))),
		Entrypoint:  image.Entrypoint, UseEntrypoint: s.UseEntrypoint,
		Ulimits: ulimits,
		Reset:   !s.WritableRoot && len(s.CapAdd) == 0,
		Preload: s.preloadArgs(),
	}
	b.Setup.Listen = s.listenPorts()
	if b.Gate, b.CommandEnv, err = s.planGate(); err != nil {
		return nil, err
	}
	b.AllowMissing = s.AllowMissing
	maps.Copy(b.Setup.Env, b.CommandEnv)
	for _, area := range scratch {
		b.Setup.Scratch = append(b.Setup.Scratch, area.Path)
	}
	for _, m := range s.Mounts {
		b.Setup.Mounts = append(b.Setup.Mounts, m.Target)
	}
	for _, dir := range l.closed {
		replaced := slices.ContainsFunc(b.Setup.Scratch, func(area string) bool { return paths.Within(dir, area) })
		if !replaced && !l.inPlace(s, l.workdir) {
			b.Plan.Covered = append(b.Plan.Covered, dir)
		}
	}
	b.Setup.Covered, b.Setup.Inner = b.Plan.Covered, l.inner
	b.Setup.Seeds = planSeeds(scratch, l, slices.Concat(b.Setup.Scratch, b.Setup.Mounts, image.Volumes))
	b.Setup.DiskLimit, b.User = s.diskLimit(scratch, l.workdir), l.spelled
	return b, nil
}

// bareBlueprint refuses what would change how a command behaves. What would
// only confine it is ignored, and the boundary says so.
func bareBlueprint(s Spec, engine driver.Info) (*sandbox.Blueprint, error) {
	if len(s.Mounts)+len(s.Scratch)+len(s.Hosts) > 0 || s.User+s.Home+s.Hostname != "" || cmp.Or(s.Workdir, DefaultWorkdir) != DefaultWorkdir || s.UseEntrypoint {
		return nil, fmt.Errorf("the %s engine has no container, so it takes no mount, scratch folder, user, workdir, home, host name or entrypoint", engine.Name)
	}
	if len(s.listenPorts()) > 0 {
		return nil, fmt.Errorf("the %s engine leaves commands this machine's whole network, so it takes no allowed host, host port or upstream", engine.Name)
	}
	ulimits, _ := planUlimits(s.Ulimits) // s is normalized
	return &sandbox.Blueprint{Setup: wire.Setup{
		Env: s.Env, EnvDefaults: defaultEnv(userName(""), float64(engine.CPUs)), Preload: s.preloadArgs(), Ulimits: ulimits,
	}}, nil
}

func defaultEnv(user string, cpus float64) map[string]string {
	// Numeric libraries and multiprocessing would start a worker for each core of the machine.
	cores := strconv.Itoa(max(int(math.Ceil(cpus)), 1))
	return map[string]string{
		"PATH":            "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
		"USER":            user,
		"LANG":            "C.UTF-8",
		"OMP_NUM_THREADS": cores, "PYTHON_CPU_COUNT": cores,
	}
}
