package container

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/egress"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
	"github.com/warmpool/warmpool/security"
)

// owner tells this process's containers from those of other hosts.
var owner = uuid.NewString()

// blueprint is a Spec translated for its three readers.
type blueprint struct {
	plan  driver.Plan       // the engine makes this,
	setup wire.Setup        // the guest is told this,
	want  security.Boundary // and what it measures is held against this.

	rules egress.Rules
}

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

// numericUser resolves the users that need no /etc/passwd.
func numericUser(user string) (uid, gid int, ok bool) {
	switch user {
	case "":
		if uid = os.Getuid(); uid > 0 { // it is -1 on Windows
			return uid, os.Getgid(), true
		}
		return 1000, 1000, true
	case "root":
		return 0, 0, true
	}
	name, group, _ := strings.Cut(user, ":")
	u, uidErr := strconv.ParseUint(name, 10, 31)
	g, gidErr := strconv.ParseUint(cmp.Or(group, name), 10, 31)
	return int(u), int(g), uidErr == nil && gidErr == nil
}

func newBlueprint(s Spec, image driver.Image, engine driver.Info) (*blueprint, error) {
	if engine.Bare {
		return bareBlueprint(s, engine)
	}
	uid, gid, ok := numericUser(s.User)
	if !ok {
		uid, gid = image.UID, image.GID
	}
	if uid == wire.ConnectUID {
		return nil, errConnectUID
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

	keepID, err := planMountOwner(s, uid, engine.IDs)
	if err != nil {
		return nil, err
	}

	b := &blueprint{want: security.Boundary{
		Isolated: true, UID: uid, GID: gid,
		Capabilities: s.CapAdd, NoNewPrivileges: true, Seccomp: true, CanKill: true,
		ReadOnlyRoot: !s.WritableRoot, Network: s.Network == NetworkFull,
		Memory: max(s.Memory, 0), Pids: max(s.PidsLimit, 0),
		CPUs: max(s.CPUs, 0),
	}}
	if engine.CPUs > 0 {
		b.want.CPUs = min(b.want.CPUs, float64(engine.CPUs)) // engines refuse more than they have
	}
	b.plan = driver.Plan{
		Image: image, UID: uid, GID: gid, KeepID: keepID,
		Labels: map[string]string{driver.LabelOwner: owner, driver.LabelPool: uuid.NewString()},
		Memory: b.want.Memory, CPUs: b.want.CPUs, CPUShares: s.CPUShares,
		Network: b.want.Network, WritableRoot: s.WritableRoot, CapAdd: s.CapAdd,
		Scratch: scratch,
	}
	if !s.WritableRoot {
		b.plan.Vacant = s.coveredWorkdir()
	}
	maps.Copy(b.plan.Labels, s.Labels)
	if s.PidsLimit > 0 {
		b.plan.Pids = s.PidsLimit + wire.GuestPids
	}

	b.setup = wire.Setup{
		Workdir:     s.Workdir,
		Home:        home,
		Env:         map[string]string{"HOME": home},
		EnvDefaults: defaultEnv(s.User, cmp.Or(b.want.CPUs, float64(engine.CPUs))),
		Reset:       !s.WritableRoot && len(s.CapAdd) == 0,
	}
	b.setup.Listen = s.listenPorts()
	if b.rules, err = egress.ParseRules(s.AllowHosts); err != nil {
		return nil, err
	}
	maps.Copy(b.setup.Env, b.commandEnv(s))
	for _, area := range scratch {
		b.setup.Scratch = append(b.setup.Scratch, area.Path)
	}
	for _, m := range s.Mounts {
		b.plan.Mounts = append(b.plan.Mounts, driver.Mount{Source: m.Source, Target: m.Target, Writable: m.Writable, Relabel: string(m.Relabel)})
		b.setup.Mounts = append(b.setup.Mounts, m.Target)
	}
	return b, nil
}

// commandEnv is what any user's commands get over the image's environment.
func (b *blueprint) commandEnv(s Spec) map[string]string {
	if len(b.rules) == 0 {
		return s.Env
	}
	env := b.rules.Env(proxyPort)
	maps.Copy(env, s.Env)
	return env
}

// bareBlueprint refuses what would change how a command behaves. What would
// only confine it is ignored, and the boundary says so.
func bareBlueprint(s Spec, engine driver.Info) (*blueprint, error) {
	if len(s.Mounts)+len(s.Scratch) > 0 || s.User != "" || s.Workdir != DefaultWorkdir {
		return nil, fmt.Errorf("the %s engine has no container, so it takes no mount, scratch folder, user or workdir", engine.Name)
	}
	if len(s.listenPorts()) > 0 {
		return nil, fmt.Errorf("the %s engine leaves commands this machine's whole network, so it takes no allowed host or host port", engine.Name)
	}
	return &blueprint{setup: wire.Setup{Env: s.Env, EnvDefaults: defaultEnv("", float64(engine.CPUs))}}, nil
}

// userName is the value of USER.
func userName(user string) string {
	switch uid, _, numeric := numericUser(user); {
	case !numeric:
		name, _, _ := strings.Cut(user, ":")
		return name
	case uid == 0:
		return "root"
	default:
		return "warmpool"
	}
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
