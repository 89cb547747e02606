package kubernetes

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestTolerationsAreWrittenAsTaints(t *testing.T) {
	for text, want := range map[string]corev1.Toleration{
		"gpu":                        {Key: "gpu", Operator: "Exists"},
		"gpu=":                       {Key: "gpu", Operator: "Equal"},
		"gpu:NoExecute":              {Key: "gpu", Operator: "Exists", Effect: "NoExecute"},
		"example.com/a=b:NoSchedule": {Key: "example.com/a", Operator: "Equal", Value: "b", Effect: "NoSchedule"},
	} {
		if got, err := parseTolerations([]string{text}); err != nil || got[0] != want {
			t.Errorf("%q gave %+v and %v, want %+v", text, got, err, want)
		}
	}
}

// An empty key would tolerate every taint.
func FuzzToleration(f *testing.F) {
	for _, seed := range []string{"", ":NoSchedule", "=b", "a=b:NoSchedule", "a=b=c", "a:b:c"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := parseTolerations([]string{text})
		if err == nil && (got[0].Key == "" || !strings.HasPrefix(text, got[0].Key) || !strings.HasSuffix(text, string(got[0].Effect))) {
			t.Errorf("%q gave %+v", text, got[0])
		}
	})
}

// A node under pressure cannot be had in a test.
func TestEvictionByTheNodeGivesItsReason(t *testing.T) {
	pod := &corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Evicted", Message: "The node was low on resource: memory."}}
	if got, want := failure(pod), "Evicted: The node was low on resource: memory."; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestInjectedContainersHoldNoStartUp(t *testing.T) {
	pod := &corev1.Pod{Status: corev1.PodStatus{InitContainerStatuses: []corev1.ContainerStatus{
		{Name: "mesh-init", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}},
		{Name: deliverContainer, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}},
	}}}
	if !running(deliverContainer)(pod) || running(mainContainer)(pod) || failure(pod) != "" {
		t.Errorf("misjudged %+v", pod.Status)
	}
}
