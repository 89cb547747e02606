package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/security"
)

// Create implements driver.Driver.
func (c *cluster) Create(ctx context.Context, plan *driver.Plan) (string, error) {
	if plan.UID == 0 || len(plan.CapAdd) > 0 {
		return "", fmt.Errorf("%w: pods meet the restricted Pod Security Standard, which has no root and no added capability", security.ErrRefused)
	}
	manifest := c.manifest(plan)
	pod, err := c.start(ctx, manifest)
	if err == nil {
		c.pin(pod)
		if err = c.checkVacant(ctx, pod.Name, plan.Vacant); err != nil {
			c.discard(ctx, pod.Name)
		}
	}
	return manifest.Name, err
}

// start returns the pod once it runs, or else removes it.
func (c *cluster) start(ctx context.Context, manifest *corev1.Pod) (pod *corev1.Pod, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	err = c.post(ctx, manifest)
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil, c.explain(err)
	}
	if err = c.explain(err); err == nil {
		pod, err = c.bringUp(ctx, manifest.Name)
	}
	if err != nil {
		c.discard(ctx, manifest.Name)
	}
	return pod, err
}

// post creates a pod. It tries again after a conflict, which says only that
// another request has charged the namespace's quota in the same moment.
func (c *cluster) post(ctx context.Context, manifest *corev1.Pod) error {
	request := func(ctx context.Context) error {
		err := c.pods(http.MethodPost).Body(manifest).Do(quiet(ctx)).Error()
		if explained := c.explain(err); errors.Is(explained, driver.ErrUnavailable) {
			return explained
		}
		return err
	}
	for wait := 20 * time.Millisecond; ; wait = min(2*wait, time.Second) {
		err := c.cleaner.Create(ctx, request, c.leftover(manifest.Name))
		if !apierrors.IsConflict(err) {
			return err
		}
		select {
		case <-time.After(rand.N(wait)):
		case <-ctx.Done():
			return err
		}
	}
}

func (c *cluster) bringUp(ctx context.Context, name string) (*corev1.Pod, error) {
	scheduling, cancel := ctx, context.CancelFunc(func() {})
	if timeout := c.options.ScheduleTimeout; timeout > 0 {
		scheduling, cancel = context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no node took the pod within %v", timeout))
	}
	defer cancel()
	if _, err := c.awaitProgress(scheduling, name, func(p *corev1.Pod) bool { return p.Spec.NodeName != "" }); err != nil {
		return nil, err
	}
	if _, err := c.awaitProgress(ctx, name, running(deliverContainer)); err != nil {
		return nil, err
	}
	if err := c.deliver(ctx, name); ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if err != nil {
		return nil, fmt.Errorf("send the guest to the pod: %w", err)
	}
	return c.awaitProgress(ctx, name, running(mainContainer, relayContainer))
}

// awaitProgress waits for a pod that is starting, and says why if it will not get there.
func (c *cluster) awaitProgress(ctx context.Context, name string, there func(*corev1.Pod) bool) (*corev1.Pod, error) {
	pod, err := c.await(ctx, name, func(p *corev1.Pod) bool { return failure(p) != "" || there(p) })
	switch {
	case err != nil && pod != nil && ctx.Err() != nil:
		return nil, fmt.Errorf("%w: %s", context.Cause(ctx), holdUp(pod))
	case err != nil:
		return nil, err
	case failure(pod) != "":
		return nil, fmt.Errorf("the pod did not start: %s", failure(pod))
	}
	return pod, nil
}

// pin makes later pods run what this one does, if its node knows the image by a
// digest that others can pull.
func (c *cluster) pin(pod *corev1.Pod) {
	id := status(pod, mainContainer).ImageID
	c.firstImageID.CompareAndSwap(nil, new(id[strings.LastIndexByte(id, '@')+1:]))
	asked, askedErr := reference.ParseNormalizedNamed(c.request.Ref)
	got, gotErr := reference.ParseNormalizedNamed(strings.TrimPrefix(id, "docker-pullable://"))
	if _, hasDigest := got.(reference.Digested); errors.Join(askedErr, gotErr) == nil && hasDigest &&
		asked.Name() == got.Name() && c.request.Pull != "never" {
		c.pinned.CompareAndSwap(nil, new(got.String()))
	}
}

// Check implements driver.Driver.
func (c *cluster) Check(ctx context.Context, id string) error {
	pod, err := c.pod(ctx, id)
	if err != nil {
		return err
	}
	return stopped(pod)
}

// Remove implements driver.Driver.
func (c *cluster) Remove(ctx context.Context, id string) error {
	if err := c.pods(http.MethodDelete).Name(id).Do(quiet(ctx)).Error(); apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return c.explain(err)
	}
	// A pod on a node that has died stays until the cluster gives that node up.
	// To wait for it would stop the pool from starting others.
	limited, cancel := context.WithTimeout(ctx, removalWait)
	defer cancel()
	_, err := c.await(limited, id, func(p *corev1.Pod) bool { return p == nil })
	if limited.Err() != nil && ctx.Err() == nil {
		return nil
	}
	return err
}

const removalWait = 20 * time.Second

// discard removes a pod on the way out of a call, or else once the cluster answers.
func (c *cluster) discard(ctx context.Context, id string) {
	ctx, cancel := driver.CleanupContext(ctx)
	defer cancel()
	if c.Remove(ctx, id) != nil {
		c.cleaner.Retry(c.leftover(id))
	}
}

func (c *cluster) leftover(id string) driver.Removal {
	return func(ctx context.Context) (bool, error) {
		err := c.pods(http.MethodDelete).Name(id).Do(quiet(ctx)).Error()
		if apierrors.IsNotFound(err) {
			return false, nil
		}
		return err == nil, c.explain(err)
	}
}
