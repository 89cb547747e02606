package kubernetes

import (
	"context"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// rewatchPause keeps a watch that ends at once from being a busy loop.
const rewatchPause = 200 * time.Millisecond

// await returns a pod once done accepts it; nil stands for one that is gone.
// With an error, it returns the last state that it saw.
func (c *client) await(ctx context.Context, name string, done func(*corev1.Pod) bool) (last *corev1.Pod, _ error) {
	for {
		pod, err := c.pod(ctx, name)
		if err != nil {
			return last, err
		}
		if pod == nil || done(pod) {
			return pod, nil
		}
		if last, err = c.follow(ctx, pod, done); err != nil || last == nil || done(last) {
			return last, err
		}
		select {
		case <-time.After(rewatchPause):
		case <-ctx.Done():
		}
	}
}

// follow returns the pod's state when done accepts it, or when the watch ends.
func (c *client) follow(ctx context.Context, pod *corev1.Pod, done func(*corev1.Pod) bool) (*corev1.Pod, error) {
	events, err := c.pods(http.MethodGet).VersionedParams(&metav1.ListOptions{
		Watch: true, FieldSelector: "metadata.name=" + pod.Name, ResourceVersion: pod.ResourceVersion,
	}, c.params).Watch(quiet(ctx))
	if err != nil {
		return pod, c.explain(err)
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		next, isPod := event.Object.(*corev1.Pod)
		switch {
		case !isPod: // an error, after which the caller reads the pod afresh
			return pod, nil
		case event.Type == watch.Deleted:
			return nil, nil
		case done(next):
			return next, nil
		}
		pod = next
	}
	return pod, nil
}
