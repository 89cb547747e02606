package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // oidc, and the remedies for the providers that were retired
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

// client speaks to one namespace. It knows two API groups, where client-go's
// clientset would link every one into the program, and register it at each start.
type client struct {
	config    *rest.Config
	namespace string
	http      *http.Client
	core      *rest.RESTClient
	params    runtime.ParameterCodec
	cleaner   *driver.Cleaner

	clock atomic.Int64 // the API server's, at its last answer, in Unix seconds
}

func newClient(e Engine) (*client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = e.Kubeconfig, nil
	overrides := &clientcmd.ConfigOverrides{CurrentContext: e.KubeContext}
	overrides.Context.Namespace = e.Namespace
	loaded := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	config, err := loaded.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("%w: no cluster is configured: set KUBECONFIG, or pass --kubeconfig", driver.ErrUnavailable)
	}
	c := &client{config: config}
	if err == nil {
		c.namespace, _, err = loaded.Namespace()
	}
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %s", err.Error())
	}

	c.cleaner = driver.NewCleaner(config.Host)
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), networkingv1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	c.params = runtime.NewParameterCodec(scheme)
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.UserAgent, config.WarningHandler = "warmpool", rest.NoWarnings{}
	config.QPS = -1 // the pool bounds the requests, and the API server has its own fairness
	transport, err := rest.TransportFor(config)
	if err == nil {
		c.http = &http.Client{Transport: clockReader{transport, &c.clock}}
		c.core, err = rest.RESTClientForConfigAndClient(config, c.http)
	}
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %s", err.Error())
	}
	return c, nil
}

func (c *client) close() {
	utilnet.CloseIdleConnectionsFor(c.http.Transport.(clockReader).RoundTripper)
}

func (c *client) version(ctx context.Context) (string, error) {
	body, err := c.core.Get().AbsPath("/version").DoRaw(quiet(ctx))
	if err != nil {
		return "", c.explain(err)
	}
	var version struct{ GitVersion string }
	if json.Unmarshal(body, &version) != nil || version.GitVersion == "" {
		return "", fmt.Errorf("%s is no Kubernetes API server", c.config.Host)
	}
	return version.GitVersion, nil
}

func (c *client) pods(verb string) *rest.Request {
	return c.core.Verb(verb).Namespace(c.namespace).Resource("pods")
}

// pod returns nil if there is none of that name.
func (c *client) pod(ctx context.Context, name string) (*corev1.Pod, error) {
	pod := new(corev1.Pod)
	if err := c.pods(http.MethodGet).Name(name).Do(quiet(ctx)).Into(pod); apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, c.explain(err)
	}
	return pod, nil
}

func (c *client) networkPolicies(ctx context.Context) ([]networkingv1.NetworkPolicy, error) {
	var list networkingv1.NetworkPolicyList
	err := c.core.Get().AbsPath("/apis", networkingv1.SchemeGroupVersion.String()).
		Namespace(c.namespace).Resource("networkpolicies").Do(quiet(ctx)).Into(&list)
	return list.Items, c.explain(err)
}

// quiet keeps client-go from logging to stderr what it also returns.
func quiet(ctx context.Context) context.Context { return logr.NewContext(ctx, logr.Discard()) }

// explain translates an error of client-go, whose types must not leave this package.
func (c *client) explain(err error) error {
	_, isNet := errors.AsType[*net.OpError](err)
	switch {
	case err == nil, errors.Is(err, driver.ErrUnavailable):
		return err
	case errors.Is(err, context.Canceled):
		return context.Canceled
	case errors.Is(err, context.DeadlineExceeded):
		return driver.NoAnswer(c.config.Host)
	case isNet, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), utilnet.IsProbableEOF(err), utilnet.IsHTTP2ConnectionLost(err),
		apierrors.IsServiceUnavailable(err), apierrors.IsTooManyRequests(err), apierrors.IsServerTimeout(err):
		return fmt.Errorf("%w at %s: %s", driver.ErrUnavailable, c.config.Host, err.Error())
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("%s does not accept the credentials", c.config.Host)
	default:
		return errors.New(err.Error())
	}
}

// now is the API server's time, which dated the pods.
func (c *client) now() time.Time { return time.Unix(c.clock.Load(), 0) }

type clockReader struct {
	http.RoundTripper
	clock *atomic.Int64
}

func (r clockReader) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.RoundTripper.RoundTrip(request)
	if err == nil {
		if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
			r.clock.Store(date.Unix())
		}
	}
	return response, err
}
