package kubernetes

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/guestbin"
)

const (
	// openTimeout bounds the first contact with a cluster that hangs.
	openTimeout = 20 * time.Second
	// linger is long enough for an API server to restart.
	linger = 25 * time.Second

	defaultScheduleTimeout = 30 * time.Second
)

// Engine is a namespace of a cluster. The zero value finds it as kubectl does:
// in $KUBECONFIG, in ~/.kube/config, or else from the pod that it runs in.
type Engine struct {
	// Kubeconfig is the path of the file to use, and KubeContext one of its contexts.
	Kubeconfig, KubeContext string
	// Namespace holds the pods. Empty means the context's.
	Namespace string

	// RuntimeClass names a RuntimeClass, such as one for gVisor.
	RuntimeClass string
	// NodeSelector lists the labels that a pod's node must have.
	NodeSelector map[string]string
	// Tolerations lists the taints that it may have, as KEY[=VALUE][:EFFECT].
	Tolerations []string
	// PullSecrets names the secrets with which nodes pull the images.
	PullSecrets []string
	// Annotations are put on each pod, as to keep a service mesh or an autoscaler off it.
	Annotations map[string]string
	// InitImage receives the guest in place of an image that has no shell. It
	// needs /bin/sh, cat, chmod, mkdir, mv, sleep and uname.
	InitImage string
	// ScheduleTimeout is how long a pod may wait for a node to have room. Zero means
	// 30 seconds. Whatever it is, a start ends after two minutes.
	ScheduleTimeout time.Duration
}

// cluster is a [driver.Driver], a [driver.Examiner], a [driver.Surveyor] and a [driver.HostDetector].
type cluster struct {
	*client
	options     Engine
	tolerations []corev1.Toleration
	info        driver.Info

	// Prepare sets these.
	request driver.ImageRequest
	arch    string // empty for any

	pinned       atomic.Pointer[string] // the image's digest, as the first pod's node saw it
	firstImageID atomic.Pointer[string] // the same, or else whatever that node calls it
	vacant       atomic.Bool            // Plan.Vacant has been checked
	pids         sync.Map               // what the probe found, by node

	witnessing chan struct{} // held while enforced is found out
	enforced   *bool

	stopCollecting context.CancelFunc
	collector      sync.WaitGroup
}

// Open implements container.Engine.
func (e Engine) Open(ctx context.Context) (driver.Driver, error) {
	tolerations, err := parseTolerations(e.Tolerations)
	if err != nil {
		return nil, err
	}
	api, err := newClient(e)
	if err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	version, err := api.version(limited)
	if err != nil {
		api.close()
		return nil, err
	}
	e.ScheduleTimeout = cmp.Or(e.ScheduleTimeout, defaultScheduleTimeout)
	c := &cluster{client: api, options: e, tolerations: tolerations, witnessing: make(chan struct{}, 1), info: driver.Info{
		Name: "kubernetes", Version: version, Endpoint: api.config.Host + ", namespace " + api.namespace,
		Cluster: true, Remote: true, OneUser: true, Linger: linger,
	}}
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	c.stopCollecting = stop
	c.collector.Go(func() { c.collect(life) })
	return c, nil
}

func (c *cluster) Info() driver.Info {
	info := c.info
	if id := c.firstImageID.Load(); id != nil {
		info.ImageID = *id
	}
	return info
}

func (c *cluster) Ping(ctx context.Context) error {
	_, err := c.version(ctx)
	return err
}

func (c *cluster) Close() error {
	c.stopCollecting()
	c.collector.Wait()
	defer c.close()
	return c.cleaner.Close()
}

// Prepare implements driver.Driver. Each node pulls for itself, so the image is
// pinned only once the first pod has started.
func (c *cluster) Prepare(ctx context.Context, req driver.ImageRequest) (image driver.Image, err error) {
	if _, c.arch, err = guestbin.ParsePlatform(req.Platform); err != nil {
		return image, err
	}
	c.request = req
	image.OS, image.Arch = "linux", c.arch
	return image, nil
}

// smallPlan is for a pod that runs no command.
func smallPlan(labels map[string]string) *driver.Plan {
	const nobody = 65534
	if labels == nil {
		labels = map[string]string{driver.LabelOwner: "probe"}
	}
	return &driver.Plan{Labels: labels, UID: nobody, GID: nobody, Memory: helperMemory, CPUs: helperCPUs}
}
