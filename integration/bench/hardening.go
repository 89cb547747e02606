package main

import (
	"fmt"

	"github.com/docker/docker/api/types/container"
)

// warmpool's defaults, as container/docker sets them, for the other contenders:
// once for the API, once for the CLI and once for Python's client.
const (
	user    = "1000:1000"
	memory  = 512 * mib
	pids    = 256
	workdir = "/workspace"
)

var (
	sysctls = map[string]string{"kernel.shm_rmid_forced": "1", "net.ipv4.tcp_max_tw_buckets": "0"}
	tmpfs   = map[string]string{
		workdir:          scratch(0o755, 216),
		"/tmp":           scratch(0o1777, 216),
		"/home/warmpool": scratch(0o755, 216),
		"/dev/shm":       scratch(0o1777, 64),
	}
)

func scratch(mode, sizeMiB int) string {
	return fmt.Sprintf("rw,exec,nosuid,nodev,mode=%o,size=%dm,uid=1000,gid=1000,nr_inodes=%d", mode, sizeMiB, sizeMiB*128)
}

func (b *bench) hardenedAPI(argv []string) (*container.Config, *container.HostConfig) {
	config := &container.Config{Image: image, Entrypoint: argv, User: user, Labels: b.labels(), StopSignal: "SIGKILL"}
	return config, &container.HostConfig{
		CapDrop:        []string{"ALL"},
		SecurityOpt:    []string{"no-new-privileges"},
		ReadonlyRootfs: true,
		NetworkMode:    "none",
		IpcMode:        container.IPCModePrivate,
		LogConfig:      container.LogConfig{Type: "none"},
		Sysctls:        sysctls,
		Tmpfs:          tmpfs,
		Resources:      container.Resources{Memory: memory, MemorySwap: memory, NanoCPUs: 1e9, PidsLimit: new(int64(pids))},
	}
}

func (b *bench) hardenedFlags() []string {
	flags := []string{
		"--user", user, "--label", runLabel + "=" + b.id, "--cap-drop=ALL", "--security-opt=no-new-privileges",
		"--read-only", "--network=none", "--ipc=private", "--log-driver=none", "--cpus=1",
		"--memory", fmt.Sprint(memory), "--memory-swap", fmt.Sprint(memory), "--pids-limit", fmt.Sprint(pids),
	}
	for key, value := range sysctls {
		flags = append(flags, "--sysctl", key+"="+value)
	}
	for path, options := range tmpfs {
		flags = append(flags, "--tmpfs", path+":"+options)
	}
	return flags
}

func (b *bench) hardenedPython() map[string]any {
	return map[string]any{
		"entrypoint": []string{"sleep", "infinity"}, "tty": false, "stop_signal": "SIGKILL",
		"user": user, "labels": b.labels(), "cap_drop": []string{"ALL"}, "security_opt": []string{"no-new-privileges"},
		"read_only": true, "network_mode": "none", "ipc_mode": "private", "log_config": map[string]string{"type": "none"},
		"mem_limit": memory, "memswap_limit": memory, "nano_cpus": 1_000_000_000, "pids_limit": pids,
		"sysctls": sysctls, "tmpfs": tmpfs,
	}
}
