package kubernetes

import (
	"context"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

const (
	collectInterval = time.Minute
	pruneBatch      = 500
)

// collect stands in for Docker's automatic removal, which a cluster lacks.
func (c *cluster) collect(ctx context.Context) {
	for tick := time.Tick(collectInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			limited, cancel := context.WithTimeout(ctx, collectInterval)
			_, _ = c.prune(limited, "status.phase!=Running") // what it misses is there for the next round
			cancel()
		}
	}
}

// Prune implements driver.Driver. Unlike collect it can afford to look at every
// pod, and so finds those that an injected sidecar keeps running.
func (c *cluster) Prune(ctx context.Context) (driver.Pruned, error) { return c.prune(ctx, "") }

func (c *cluster) prune(ctx context.Context, fields string) (pruned driver.Pruned, _ error) {
	options := metav1.ListOptions{LabelSelector: driver.LabelOwner, FieldSelector: fields, Limit: pruneBatch}
	for {
		var list corev1.PodList
		if err := c.pods(http.MethodGet).VersionedParams(&options, c.params).Do(quiet(ctx)).Into(&list); err != nil {
			return pruned, c.explain(err)
		}
		for _, pod := range list.Items {
			abandoned := pod.Status.Phase == corev1.PodPending && c.now().Sub(pod.CreationTimestamp.Time) > driver.AbandonedAfter
			ended := finished(&pod) || status(&pod, mainContainer).State.Terminated != nil
			if pod.DeletionTimestamp != nil || !ended && !abandoned {
				continue
			}
			// The cluster refuses if the pod has changed since it was listed.
			unchanged := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &pod.ResourceVersion}}
			if c.pods(http.MethodDelete).Name(pod.Name).Body(unchanged).Do(quiet(ctx)).Error() == nil {
				pruned.Containers++
			}
		}
		if options.Continue = list.Continue; list.Continue == "" {
			return pruned, nil
		}
	}
}
