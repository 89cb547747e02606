package kubernetes

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

// running looks only at the named containers, since a cluster may inject others.
func running(containers ...string) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool {
		return !slices.ContainsFunc(containers, func(name string) bool { return status(pod, name).State.Running == nil })
	}
}

// stopped is the error of [driver.Driver.Check].
func stopped(pod *corev1.Pod) error {
	why := failure(pod)
	if why == "" {
		return nil
	}
	const killed = 137
	if pod != nil {
		if ended := status(pod, mainContainer).State.Terminated; ended != nil && ended.Reason == "OOMKilled" && ended.ExitCode == killed {
			return fmt.Errorf("%w: %w", driver.ErrStopped, driver.ErrOutOfMemory)
		}
	}
	return fmt.Errorf("%w: %s", driver.ErrStopped, why)
}

// failure returns the cluster's reason why a pod has ended or cannot start. It
// is empty for one that runs, or still may.
func failure(pod *corev1.Pod) string {
	if pod == nil {
		return "its pod has been deleted"
	}
	if c := condition(pod, corev1.DisruptionTarget); c.Status == corev1.ConditionTrue {
		return reason(c.Reason, c.Message)
	}
	if pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "" { // evicted by its node, or not admitted
		return reason(pod.Status.Reason, pod.Status.Message)
	}
	if pod.DeletionTimestamp != nil {
		return "its pod is being deleted"
	}
	// The relay and main end together, and main has the better reason.
	for _, name := range []string{deliverContainer, prepareContainer, mainContainer} {
		if why := containerFailure(status(pod, name)); why != "" {
			return why
		}
	}
	if relay := status(pod, relayContainer); relay.State.Terminated == nil || relay.State.Terminated.ExitCode != 0 {
		if why := containerFailure(relay); why != "" {
			return why
		}
	}
	if finished(pod) {
		return "its pod has ended"
	}
	return ""
}

func containerFailure(s corev1.ContainerStatus) string {
	waiting, ended := s.State.Waiting, s.State.Terminated
	switch {
	case waiting != nil && !slices.Contains([]string{"", "PodInitializing", "ContainerCreating"}, waiting.Reason) && !pullMayPass(waiting):
		return reason(waiting.Reason, waiting.Message)
	case ended == nil, (s.Name == deliverContainer || s.Name == prepareContainer) && ended.ExitCode == 0:
		return ""
	}
	why := fmt.Sprintf("its container %q exited with code %d: %s", s.Name, ended.ExitCode, reason(ended.Reason, ended.Message))
	if s.Name == deliverContainer && (ended.Reason == "StartError" || ended.ExitCode == 127) {
		why += "; for an image with no shell, pass --init-image"
	}
	return why
}

// passingPullFault matches the kubelet's own limit on pulls, a registry's bad
// moment, and a back-off that names no cause, as before Kubernetes 1.32.
var passingPullFault = regexp.MustCompile(`(?i)pull QPS exceeded|timeout|deadline exceeded|connection reset|unexpected EOF|` +
	`Bad Gateway|Service Unavailable|^Back-off pulling image "[^"]*"$`)

// pullMayPass reports whether a pull has failed in a way that the kubelet's next try may not.
func pullMayPass(waiting *corev1.ContainerStateWaiting) bool {
	return (waiting.Reason == "ErrImagePull" || waiting.Reason == "ImagePullBackOff") && passingPullFault.MatchString(waiting.Message)
}

// holdUp says what a pod that has not failed is waiting for.
func holdUp(pod *corev1.Pod) string {
	if c := condition(pod, corev1.PodScheduled); c.Status == corev1.ConditionFalse {
		return reason(c.Reason, c.Message)
	}
	for _, s := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := s.State.Waiting; waiting != nil && pullMayPass(waiting) {
			return reason(waiting.Reason, waiting.Message)
		}
	}
	return fmt.Sprintf("pod %s was still starting, and may have been pulling its image; `kubectl get events -n %s` says", pod.Name, pod.Namespace)
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func status(pod *corev1.Pod, container string) corev1.ContainerStatus {
	for _, s := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if s.Name == container {
			return s
		}
	}
	return corev1.ContainerStatus{}
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

func reason(code, message string) string {
	return strings.TrimSuffix(fmt.Sprintf("%s: %.600s", code, strings.Join(strings.Fields(message), " ")), ": ")
}
