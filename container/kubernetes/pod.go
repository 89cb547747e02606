package kubernetes

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/warmpool/warmpool/internal/sandbox/accounts"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

const (
	deliverContainer, prepareContainer, mainContainer = "deliver", "prepare", "main"
	// relayContainer must not change: the pods of workspaces outlive an upgrade.
	relayContainer = "door"
	seedVolume     = "seed"

	// labelNetwork is "none" on the pods that a NetworkPolicy must cut off.
	labelNetwork = driver.LabelPrefix + "network"

	// A warm pod is mostly idle, so it reserves less processor time than it may use.
	defaultCPURequest = 0.05

	helperMemory, helperMemoryRequest = 64 << 20, 16 << 20
	helperCPUs, helperCPURequest      = 0.5, 0.01
)

var pullPolicies = map[string]corev1.PullPolicy{
	"missing": corev1.PullIfNotPresent, "always": corev1.PullAlways, "never": corev1.PullNever,
}

// manifest translates a plan.
func (c *cluster) manifest(plan *driver.Plan, relayArgs ...string) *corev1.Pod {
	image, pull := c.request.Ref, pullPolicies[c.request.Pull]
	if pinned := c.pinned.Load(); pinned != nil {
		image = *pinned
	}
	newContainer := func(name string, uid, gid int, command ...string) corev1.Container {
		return corev1.Container{
			Name: name, Image: image, ImagePullPolicy: pull, Command: command, WorkingDir: "/",
			Resources:    resources(helperMemory, helperMemoryRequest, helperCPUs, helperCPURequest),
			VolumeMounts: []corev1.VolumeMount{{Name: "guest", MountPath: wire.GuestDir, ReadOnly: name != deliverContainer}},
			SecurityContext: &corev1.SecurityContext{
				RunAsUser: new(int64(uid)), RunAsGroup: new(int64(gid)), AllowPrivilegeEscalation: new(false),
				Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}, ReadOnlyRootFilesystem: new(true),
			},
			TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		}
	}
	deliver := newContainer(deliverContainer, plan.UID, plan.GID, "/bin/sh", "-c", awaitGuest, "sh")
	deliver.Image = cmp.Or(c.options.InitImage, image)
	relay := newContainer(relayContainer, wire.ConnectUID, wire.ConnectUID, append([]string{wire.GuestPath, wire.ModeRelay}, relayArgs...)...)
	relay.WorkingDir = "" // see imageFiles

	main := newContainer(mainContainer, plan.UID, plan.GID, wire.GuestPath, wire.ModeInit, linger.String(), wire.FirstLinger.String())
	main.Resources = resources(plan.Memory, plan.Memory, plan.CPUs, cmp.Or(float64(plan.CPUShares)/1024, defaultCPURequest))
	main.SecurityContext.ReadOnlyRootFilesystem = new(!plan.WritableRoot)
	main.TerminationMessagePath = closedDir + "/log" // where no command can write to the node's disk through it

	volumes := []corev1.Volume{{Name: "guest", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	for i, area := range plan.Scratch {
		// An emptyDir belongs to root, so commands get a folder that their user has made in one.
		name := "scratch-" + strconv.Itoa(i)
		volumes = append(volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: emptyDir(area)}})
		deliver.VolumeMounts = append(deliver.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/." + name})
		deliver.Command = append(deliver.Command, fmt.Sprintf("%o", area.Mode), "/."+name+"/own")
		for _, dir := range area.Parents { // or the runtime would make them, for root
			deliver.Command = append(deliver.Command, "755", literal("/."+name+"/own/"+dir))
		}
		main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: area.Path, SubPath: "own"})
	}

	deliver.Command = append(deliver.Command, "--")
	inits := []corev1.Container{deliver}
	if command := prepareCommand(plan); command != nil {
		if deliver.Image == image { // which saves a second
			inits[0].Command = append(deliver.Command, command...)
		} else {
			inits = append(inits, newContainer(prepareContainer, plan.UID, plan.GID, command...))
		}
		volumes = append(volumes, corev1.Volume{Name: seedVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
		writer := &inits[len(inits)-1]
		writer.VolumeMounts = append(writer.VolumeMounts, corev1.VolumeMount{Name: seedVolume, MountPath: wire.SeedDir})
		main.VolumeMounts = append(main.VolumeMounts, seedMounts(plan)...)
		if len(plan.Seeds()) > 0 {
			writer.Resources = main.Resources // a pod reserves the larger of the two, not their sum
		}
	}

	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: "warmpool-" + uuid.NewString(), Labels: map[string]string{labelNetwork: "none"}, Annotations: c.options.Annotations,
		},
		Spec: corev1.PodSpec{
			Hostname:       plan.Hostname,
			InitContainers: inits,
			Containers:     []corev1.Container{main, relay},
			Volumes:        volumes,
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot:   new(true),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
				Sysctls: []corev1.Sysctl{
					// Shared memory goes with its last user, so it cannot crowd out the guest.
					{Name: "kernel.shm_rmid_forced", Value: "1"},
					// The guest soon learns that a job has closed a connection to the host.
					{Name: "net.ipv4.tcp_fin_timeout", Value: "1"},
				},
			},
			RestartPolicy:                 corev1.RestartPolicyNever,
			TerminationGracePeriodSeconds: new(int64(1)), // with 0, a pod would leave the API while it still ran
			AutomountServiceAccountToken:  new(false),
			EnableServiceLinks:            new(false),
			NodeSelector:                  map[string]string{corev1.LabelOSStable: "linux"},
			Tolerations:                   c.tolerations,
		},
	}
	maps.Copy(pod.Labels, plan.Labels)
	for _, gid := range plan.Groups {
		pod.Spec.SecurityContext.SupplementalGroups = append(pod.Spec.SecurityContext.SupplementalGroups, int64(gid))
	}
	for _, name := range slices.Sorted(maps.Keys(plan.Hosts)) {
		pod.Spec.HostAliases = append(pod.Spec.HostAliases, corev1.HostAlias{IP: plan.Hosts[name], Hostnames: []string{name}})
	}
	if plan.Network {
		pod.Labels[labelNetwork] = "full"
	}
	maps.Copy(pod.Spec.NodeSelector, c.options.NodeSelector)
	if c.arch != "" {
		pod.Spec.NodeSelector[corev1.LabelArchStable] = c.arch
	}
	if c.options.RuntimeClass != "" {
		pod.Spec.RuntimeClassName = &c.options.RuntimeClass
	}
	for _, name := range c.options.PullSecrets {
		pod.Spec.ImagePullSecrets = append(pod.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	return pod
}

// prepareCommand is nil if there is nothing to prepare.
func prepareCommand(plan *driver.Plan) (command []string) {
	if plan.Entry.Name == "" && len(plan.Seeds()) == 0 {
		return nil
	}
	args := []string{wire.GuestPath, wire.ModePrepare, strconv.Itoa(plan.UID), strconv.Itoa(plan.GID), plan.Entry.Name, plan.Entry.Home}
	for _, arg := range append(args, plan.Seeds()...) {
		command = append(command, literal(arg))
	}
	return command
}

// literal keeps the kubelet from expanding $(NAME) in an argument.
func literal(arg string) string { return strings.ReplaceAll(arg, "$", "$$") }

func seedMounts(plan *driver.Plan) (mounts []corev1.VolumeMount) {
	if len(plan.Seeds()) > 0 {
		mounts = append(mounts, corev1.VolumeMount{Name: seedVolume, MountPath: wire.SeedDir, ReadOnly: true})
	}
	if plan.Entry.Name != "" {
		for _, file := range accounts.Files {
			mounts = append(mounts, corev1.VolumeMount{Name: seedVolume, MountPath: file, SubPath: path.Base(file), ReadOnly: true})
		}
	}
	return mounts
}

// resources leaves out a limit of 0.
func resources(memory, memoryRequest int64, cpus, cpuRequest float64) corev1.ResourceRequirements {
	r := corev1.ResourceRequirements{Limits: corev1.ResourceList{}, Requests: corev1.ResourceList{}}
	cores := func(n float64) resource.Quantity {
		return *resource.NewMilliQuantity(int64(math.Round(n*1000)), resource.DecimalSI)
	}
	if memory > 0 {
		r.Limits[corev1.ResourceMemory] = *resource.NewQuantity(memory, resource.BinarySI)
		r.Requests[corev1.ResourceMemory] = *resource.NewQuantity(memoryRequest, resource.BinarySI)
	}
	if cpus > 0 {
		r.Limits[corev1.ResourceCPU], cpuRequest = cores(cpus), min(cpuRequest, cpus)
	}
	r.Requests[corev1.ResourceCPU] = cores(cpuRequest)
	return r
}

func emptyDir(area driver.Scratch) *corev1.EmptyDirVolumeSource {
	dir := new(corev1.EmptyDirVolumeSource)
	if !area.Disk {
		dir.Medium = corev1.StorageMediumMemory
	}
	if area.Size > 0 {
		// A tmpfs rounds its size up to pages, and the kubelet would evict the pod that filled those.
		const largestPage = 64 << 10
		dir.SizeLimit = resource.NewQuantity(max(area.Size/largestPage, 1)*largestPage, resource.BinarySI)
	}
	return dir
}

// parseTolerations reads the syntax of `kubectl taint`. What is left out matches anything.
func parseTolerations(texts []string) ([]corev1.Toleration, error) {
	var tolerations []corev1.Toleration
	for _, text := range texts {
		pair, effect, _ := strings.Cut(text, ":")
		key, value, hasValue := strings.Cut(pair, "=")
		t := corev1.Toleration{Key: key, Value: value, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffect(effect)}
		if hasValue {
			t.Operator = corev1.TolerationOpEqual
		}
		switch t.Effect {
		case "", corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute:
		default:
			return nil, fmt.Errorf("toleration %.100q: want the effect NoSchedule, PreferNoSchedule or NoExecute", text)
		}
		if len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(value)) > 0 {
			return nil, fmt.Errorf("toleration %.100q: want KEY[=VALUE][:EFFECT], with a label's key and value", text)
		}
		tolerations = append(tolerations, t)
	}
	return tolerations, nil
}
