package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

const (
	kubeletPort, witnessPort = "10250", "7070"
	// A connection that is dropped costs its whole timeout. Every pod pays the first, and a pool the second once.
	landmarkTimeout, witnessTimeout = "300ms", "3s"

	enforcePolicies = "use a network plugin that enforces NetworkPolicy"
)

// wayOut returns nothing if the pod is cut off, or else what to do about it.
// A cluster accepts a NetworkPolicy whether or not anything enforces it.
func (c *cluster) wayOut(ctx context.Context, pod *corev1.Pod) (remedy string, _ error) {
	policies, err := c.networkPolicies(ctx)
	if errors.Is(err, driver.ErrUnavailable) || ctx.Err() != nil {
		return "", err
	} else if err != nil {
		return fmt.Sprintf("let warmpool read the policies (%v)", err), nil
	}
	if remedy := judgePolicies(policies, pod); remedy != "" {
		return remedy, nil
	}
	reached, err := c.probe(ctx, pod.Name, wire.ProbeReach, landmarkTimeout,
		pod.Status.HostIP, kubeletPort, "$KUBERNETES_SERVICE_HOST", "$KUBERNETES_SERVICE_PORT")
	switch {
	case err != nil:
		return "", err
	case reached == net.JoinHostPort(pod.Status.HostIP, kubeletPort):
		return fmt.Sprintf("firewall each node from its own pods, which a NetworkPolicy need not do (the pod reached %s)", reached), nil
	case reached != "":
		return fmt.Sprintf("%s (the pod reached %s)", enforcePolicies, strings.ReplaceAll(reached, "\n", " and ")), nil
	}
	switch enforced, err := c.isEnforced(ctx, pod); {
	case err != nil:
		return fmt.Sprintf("let warmpool %v", err), ctx.Err()
	case !enforced:
		return enforcePolicies + " (the pod reached another pod)", nil
	}
	return "", nil
}

// judgePolicies wants both directions closed. Policies add up, so one rule opens the pod.
func judgePolicies(policies []networkingv1.NetworkPolicy, pod *corev1.Pod) (remedy string) {
	var closed []networkingv1.PolicyType
	for _, policy := range policies {
		selector, err := metav1.LabelSelectorAsSelector(&policy.Spec.PodSelector)
		if err == nil && !selector.Matches(labels.Set(pod.Labels)) {
			continue
		}
		if len(policy.Spec.Ingress)+len(policy.Spec.Egress) > 0 {
			return fmt.Sprintf("keep the NetworkPolicy %s, which allows traffic, off the pods labelled %s=none", policy.Name, labelNetwork)
		}
		closed = append(closed, policy.Spec.PolicyTypes...)
	}
	if !slices.Contains(closed, networkingv1.PolicyTypeIngress) || !slices.Contains(closed, networkingv1.PolicyTypeEgress) {
		return fmt.Sprintf("add a NetworkPolicy that denies all traffic to and from the pods labelled %s=none, as deploy/sandboxes.yaml does", labelNetwork)
	}
	return ""
}

// isEnforced has the first pod that asks try a witness: another pod, known to be
// listening. Silence from the landmarks proves nothing, since they may not be.
func (c *cluster) isEnforced(ctx context.Context, pod *corev1.Pod) (bool, error) {
	select {
	case c.witnessing <- struct{}{}:
		defer func() { <-c.witnessing }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	if c.enforced != nil {
		return *c.enforced, nil
	}

	plan := smallPlan(pod.Labels)
	plan.Network = true
	witness, err := c.start(ctx, c.manifest(plan, witnessPort))
	if err != nil {
		return false, fmt.Errorf("start a pod to test the NetworkPolicy against: %w", err)
	}
	defer c.discard(ctx, witness.Name)
	var reached [3]string
	for i, from := range []string{witness.Name, pod.Name, witness.Name} {
		if reached[i], err = c.probe(ctx, from, wire.ProbeReach, witnessTimeout, witness.Status.PodIP, witnessPort); err != nil {
			return false, fmt.Errorf("test the NetworkPolicy: %w", err)
		}
	}
	if reached[0] == "" || reached[2] == "" {
		return false, errors.New("test the NetworkPolicy: the pod to test it against was not listening")
	}
	c.enforced = new(reached[1] == "")
	return *c.enforced, nil
}
