package kubeconfig

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"k8s.io/client-go/rest"
)

func TestCheckFreeRefusesAFileThatWouldBeLost(t *testing.T) {
	for content, free := range map[string]bool{
		"":                                    true,
		"\n":                                  true,
		"{apiVersion: v1, kind: Config}":      true,
		"replicas: 3\n":                       false,
		"# notes\n":                           false,
		"{kind: Config, users: [{name: me}]}": false,
	} {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := CheckFree(t.Context(), path); (err == nil) != free {
			t.Errorf("%q: free is %v, and the error is %v", content, free, err)
		}
	}
}

func TestCheckFreeTakesTheFileOfAServerThatHasEnded(t *testing.T) {
	server := httptest.NewServer(nil)
	server.Close()
	file := &File{Path: filepath.Join(t.TempDir(), "file"), Root: &rest.Config{Host: server.URL, BearerToken: "token"}}
	if err := file.Write(map[string]string{"all": ""}); err != nil {
		t.Fatal(err)
	}
	if err := CheckFree(t.Context(), file.Path); err != nil {
		t.Error(err)
	}
}
