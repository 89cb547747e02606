package server

import (
	"bytes"
	"encoding/json"
	"flag"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
)

var update = flag.Bool("update", false, "rewrite docs/openapi.json")

func TestTheCommittedDocumentIsTheServers(t *testing.T) {
	const committed = "../../../docs/openapi.json"
	request, answer := httptest.NewRequest(http.MethodGet, "/openapi.json", nil), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer token")
	New(nil, nil, Options{Token: func() string { return "token" }}).ServeHTTP(answer, request)
	var served bytes.Buffer
	if err := json.Indent(&served, append(answer.Body.Bytes(), '\n'), "", " "); err != nil {
		t.Fatal(err)
	}
	if *update {
		if err := os.WriteFile(committed, served.Bytes(), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if text, err := os.ReadFile(committed); err != nil || !bytes.Equal(text, served.Bytes()) {
		t.Errorf("docs/openapi.json is out of date: run `make openapi` (%v)", err)
	}
}
