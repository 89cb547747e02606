package kubernetes

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// fakeCluster shows what a busy cluster does now and then, and a small one never.
// user is the entry of its kubeconfig.
func fakeCluster(t *testing.T, user string, handler http.HandlerFunc) *cluster {
	t.Helper()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	kubeconfig := filepath.Join(t.TempDir(), "config")
	text := fmt.Appendf(nil, `{current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}], users: [{name: a, user: %s}],
  clusters: [{name: a, cluster: {server: %q, insecure-skip-tls-verify: true}}]}`, user, server.URL)
	if err := os.WriteFile(kubeconfig, text, 0o600); err != nil {
		t.Fatal(err)
	}
	api, err := newClient(Engine{Kubeconfig: kubeconfig})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(api.close)
	return &cluster{client: api}
}

func TestAKubeconfigWithOIDCLoads(t *testing.T) {
	claims := fmt.Appendf(nil, `{"exp": %d}`, time.Now().Add(time.Hour).Unix())
	token := "e30." + base64.RawURLEncoding.EncodeToString(claims) + ".c2ln"
	user := `{auth-provider: {name: oidc, config: {idp-issuer-url: "https://issuer.invalid", client-id: a, id-token: ` + token + `}}}`
	c := fakeCluster(t, user, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"gitVersion": %q}`, r.Header.Get("Authorization"))
	})
	if got, err := c.version(t.Context()); got != "Bearer "+token {
		t.Errorf("the server was sent %q; %v", got, err)
	}
}

func TestAConflictOverTheQuotaIsTriedAgain(t *testing.T) {
	var posts atomic.Int32
	c := fakeCluster(t, "{}", func(w http.ResponseWriter, _ *http.Request) {
		if posts.Add(1) < 3 {
			w.WriteHeader(http.StatusConflict)
			fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "Conflict", "code": 409}`)
		}
	})
	if err := c.post(t.Context(), new(corev1.Pod)); err != nil || posts.Load() != 3 {
		t.Errorf("got %v after %d requests", err, posts.Load())
	}
}

func TestAPullThatMayPassIsWaitedFor(t *testing.T) {
	waiting := func(reason, message string) corev1.ContainerState {
		return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
	}
	limited := waiting("ErrImagePull", "pull QPS exceeded")
	for name, tt := range map[string]struct {
		states []corev1.ContainerState
		want   string
	}{
		"the kubelet's limit": {states: []corev1.ContainerState{
			limited, waiting("ImagePullBackOff", `Back-off pulling image "app"`), {Running: &corev1.ContainerStateRunning{}},
		}},
		"until the deadline": {[]corev1.ContainerState{limited}, "pull QPS exceeded"},
		"a wrong name":       {[]corev1.ContainerState{waiting("ErrImagePull", "app: not found"), limited}, "did not start: ErrImagePull: app: not found"},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, giveUp := context.WithCancel(t.Context())
			defer giveUp()
			pod := func(state corev1.ContainerState) map[string]any {
				return map[string]any{"apiVersion": "v1", "kind": "Pod", "status": corev1.PodStatus{
					InitContainerStatuses: []corev1.ContainerStatus{{Name: deliverContainer, State: state}},
				}}
			}
			c := fakeCluster(t, "{}", func(w http.ResponseWriter, r *http.Request) {
				switch out := json.NewEncoder(w); {
				case r.URL.Query().Get("watch") == "":
					_ = out.Encode(pod(tt.states[0]))
				case len(tt.states) == 1:
					giveUp()
				default:
					for _, state := range tt.states[1:] {
						_ = out.Encode(map[string]any{"type": "MODIFIED", "object": pod(state)})
					}
				}
			})
			_, err := c.awaitProgress(ctx, "a", running(deliverContainer))
			if (err == nil) != (tt.want == "") || !strings.Contains(fmt.Sprint(err), tt.want) {
				t.Errorf("got %v, want %q", err, tt.want)
			}
		})
	}
}
