package docker

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/docker/docker/client"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

// fakeEngine returns a connection whose requests go to handler.
func fakeEngine(t *testing.T, handler http.HandlerFunc) *conn {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	api, err := client.NewClientWithOpts(client.WithHost("tcp://" + server.Listener.Addr().String()))
	if err != nil {
		t.Fatal(err)
	}
	return &conn{api: api, cleaner: driver.NewCleaner(server.URL)}
}
