package kubernetes

import (
	"context"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// The probe looks for a pids limit up to the plan's, within these bounds. Its
// zombies take memory from the relay.
const fewestPidsTried, mostPidsTried = 1024, 4096

// Survey implements driver.Surveyor.
func (c *cluster) Survey(ctx context.Context, id string, plan *driver.Plan) (survey driver.Survey, _ error) {
	pod, err := c.pod(ctx, id)
	if err != nil {
		return survey, err
	}
	if err := stopped(pod); err != nil {
		return survey, err
	}
	survey.Remedies = map[string]string{}
	if pod.Labels[labelNetwork] == "none" {
		remedy, err := c.wayOut(ctx, pod)
		if err != nil {
			return survey, err
		}
		survey.NoNetwork, survey.Remedies["network"] = remedy == "", remedy
	}
	if plan.Pids > 0 {
		if survey.Pids, err = c.pidsLimit(ctx, pod, plan.Pids); err != nil {
			return survey, err
		}
		survey.Remedies["pids"] = fmt.Sprintf("set podPidsLimit in the kubelet's configuration on the node %s", pod.Spec.NodeName)
		if survey.Pids > 0 {
			survey.Remedies["pids"] += fmt.Sprintf(", or accept its limit with --pids-limit %d", (survey.Pids+63)/64*64)
		}
	}
	return survey, nil
}

// pidsLimit measures once for each node. The limit is on the pod's cgroup, which no container can see.
func (c *cluster) pidsLimit(ctx context.Context, pod *corev1.Pod, want int) (int, error) {
	if known, ok := c.pids.Load(pod.Spec.NodeName); ok {
		return known.(int), nil
	}
	answer, err := c.probe(ctx, pod.Name, wire.ProbePids, strconv.Itoa(min(max(want, fewestPidsTried), mostPidsTried)))
	if err != nil {
		return 0, fmt.Errorf("find the pids limit: %w", err)
	}
	limit, _ := strconv.Atoi(answer) // 0 for no answer
	c.pids.Store(pod.Spec.NodeName, limit)
	return limit, nil
}
