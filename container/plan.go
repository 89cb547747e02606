package container

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/warmpool/warmpool/internal/sandbox"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/egress"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
	"github.com/warmpool/warmpool/security"
)

// owner tells this process's containers from those of other hosts.
var owner = uuid.NewString()

// imageRequest asks the engine only for the facts that s leaves open.
func imageRequest(s Spec) driver.ImageRequest {
	req := driver.ImageRequest{Ref: s.Image, Platform: s.Platform, Pull: string(s.Pull)}
	if _, _, ok := numericUser(s.User); !ok {
		req.User = s.User
	}
	if s.WritableRoot {
		req.Workdir = s.coveredWorkdir()
	}
	return req
}

// coveredWorkdir returns the workdir if scratch space there could hide the image's files.
func (s Spec) coveredWorkdir() string {
	if s.mounted(s.Workdir) || s.Workdir == "/tmp" {
		return ""
	}
	return s.Workdir
}

func newBlueprint(s Spec, image driver.Image, engine driver.Info) (*sandbox.Blueprint, error) {
	if engine.Bare {
		return bareBlueprint(s, engine)
	}
	uid, gid, ok := numericUser(s.User)
	if !ok {
		uid, gid = image.UID, image.GID
	}
	if uid == wire.ConnectUID {
		return nil, sandbox.ErrConnectUID
	}

	scratchWorkdir, scratchHome, home := s.Workdir, homeDir, homeDir
	if image.WorkdirInUse {
		scratchWorkdir = ""
	}
	if s.WritableRoot && uid == 0 {
		// Such images keep their set-up, a conda profile say, in root's home.
		scratchHome, home = "", cmp.Or(lookupEnv(image.Env, "HOME"), "/root")
	}
	scratch, err := planScratch(s, scratchWorkdir, scratchHome)
	if err != nil {
		return nil, err
	}

	var mounts []driver.Mount
	for _, m := range s.Mounts {
		mounts = append(mounts, driver.Mount{Source: m.Source, Target: m.Target, Writable: m.Writable, Relabel: string(m.Relabel)})
	}
	keepID, err := sandbox.PlanMountOwner(mounts, uid, s.User == "", engine.IDs)
	if err != nil {
		return nil, err
	}

	b := &sandbox.Blueprint{Want: security.Boundary{
		Isolated: true, UID: uid, GID: gid,
		Capabilities: s.CapAdd, NoNewPrivileges: true, Seccomp: true, CanKill: true,
		ReadOnlyRoot: !s.WritableRoot, Network: s.Network == NetworkFull,
		Memory: max(s.Memory, 0), Pids: max(s.PidsLimit, 0),
		CPUs: max(s.CPUs, 0),
	}}
	if !engine.Cluster {
		b.Want.CPUs = min(b.Want.CPUs, float64(engine.CPUs)) // engines refuse more than they have
	}
	b.Plan = driver.Plan{
		Image: image, UID: uid, GID: gid, KeepID: keepID,
		Labels: map[string]string{driver.LabelOwner: owner, driver.LabelPool: uuid.NewString()},
		Memory: b.Want.Memory, CPUs: b.Want.CPUs, CPUShares: s.CPUShares,
		Network: b.Want.Network, WritableRoot: s.WritableRoot, CapAdd: s.CapAdd,
		Scratch: scratch, Mounts: mounts,
	}
	if !s.WritableRoot {
		b.Plan.Vacant = s.coveredWorkdir()
	}
	maps.Copy(b.Plan.Labels, s.Labels)
	if s.PidsLimit > 0 {
		b.Plan.Pids = s.PidsLimit + wire.GuestPids
	}

	b.Setup = wire.Setup{
		Workdir:     s.Workdir,
		Home:        home,
		Env:         map[string]string{"HOME": home},
		EnvDefaults: defaultEnv(s.User, cmp.Or(b.Want.CPUs, float64(engine.CPUs))),
		Reset:       !s.WritableRoot && len(s.CapAdd) == 0,
		DiskLimit:   s.diskLimit(),
		Preload:     s.preloadArgs(),
	}
	b.Setup.Listen = s.listenPorts()
	if b.Rules, err = egress.ParseRules(s.AllowHosts); err != nil {
		return nil, err
	}
	b.AllowMissing, b.HostPorts, b.CommandEnv = s.AllowMissing, s.HostPorts, commandEnv(b.Rules, s.Env)
	maps.Copy(b.Setup.Env, b.CommandEnv)
	for _, area := range scratch {
		b.Setup.Scratch = append(b.Setup.Scratch, area.Path)
	}
	for _, m := range s.Mounts {
		b.Setup.Mounts = append(b.Setup.Mounts, m.Target)
	}
	return b, nil
}

// commandEnv adds the proxy's variables, if there is one, under env.
func commandEnv(rules egress.Rules, env map[string]string) map[string]string {
	if len(rules) == 0 {
		return env
	}
	all := rules.Env(sandbox.ProxyPort)
	maps.Copy(all, env)
	return all
}

// bareBlueprint refuses what would change how a command behaves. What would
// only confine it is ignored, and the boundary says so.
func bareBlueprint(s Spec, engine driver.Info) (*sandbox.Blueprint, error) {
	if len(s.Mounts)+len(s.Scratch) > 0 || s.User != "" || s.Workdir != DefaultWorkdir {
		return nil, fmt.Errorf("the %s engine has no container, so it takes no mount, scratch folder, user or workdir", engine.Name)
	}
	if len(s.listenPorts()) > 0 {
		return nil, fmt.Errorf("the %s engine leaves commands this machine's whole network, so it takes no allowed host or host port", engine.Name)
	}
	return &sandbox.Blueprint{Setup: wire.Setup{Env: s.Env, EnvDefaults: defaultEnv("", float64(engine.CPUs)), Preload: s.preloadArgs()}}, nil
}

func defaultEnv(user string, cpus float64) map[string]string {
	return map[string]string{
		"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
		"USER": userName(user),
		"LANG": "C.UTF-8",
		// Numeric libraries would start a thread for each core of the machine.
		"OMP_NUM_THREADS": strconv.Itoa(max(int(math.Ceil(cpus)), 1)),
	}
}

func lookupEnv(env []string, name string) string {
	for _, entry := range env {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}
