package cli

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

var then = time.Date(2024, 3, 1, 14, 5, 0, 250_000_000, time.UTC)

func TestNoContextOfThePastLeadsToThePresent(t *testing.T) {
	const host = "https://gateway/host"
	present := clientcmdapi.NewConfig()
	for name, server := range map[string]string{
		"host": host + "/", "m1": host + searchv1alpha1.ScopePath("m1"), "earlier": host + searchv1alpha1.PastPath("prod", then.Add(-time.Hour)),
		"direct": "https://m1", "neighbour": host + "2" + searchv1alpha1.ScopePath("all"),
	} {
		present.Clusters[name] = &clientcmdapi.Cluster{Server: server, TLSServerName: name}
		present.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name, Namespace: "shop"}
		present.AuthInfos[name] = &clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{Command: "login"}}
	}
	present.Contexts["mine"], present.Contexts["broken"], present.CurrentContext = present.Contexts["host"], &clientcmdapi.Context{}, "mine"

	past := pastKubeconfig(present, place{root: host + "/", scope: "all", at: &metav1.MicroTime{Time: then}})
	scopes := map[string]string{}
	for name, context := range past.Contexts {
		cluster := past.Clusters[context.Cluster]
		where, err := placeOf(cluster.Server)
		if err != nil || where.root != host || where.at == nil || !where.at.Time.Equal(then) {
			t.Errorf("context %s leads to %s: %v", name, cluster.Server, err)
		}
		if scopes[name] = where.scope; context.Namespace != "shop" || cluster.TLSServerName == "" || past.AuthInfos[context.AuthInfo].Exec == nil {
			t.Errorf("context %s has lost a setting", name)
		}
	}
	if want := map[string]string{"mine": "all", "host": "view", "m1": "m1", "earlier": "prod"}; !maps.Equal(scopes, want) || past.CurrentContext != "mine" {
		t.Errorf("the scopes are %v, want %v", scopes, want)
	}
	if users := slices.Sorted(maps.Keys(past.AuthInfos)); !slices.Equal(users, []string{"earlier", "host", "m1"}) {
		t.Errorf("the credentials of %v were copied", users)
	}
}

// runAgainst runs a command in a context below a server that has nothing. It returns the questions that arrived.
func runAgainst(t *testing.T, path, line string) (asked []searchv1alpha1.QuerySpec, _ error) {
	arrived := make(chan searchv1alpha1.QuerySpec, 100)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var query searchv1alpha1.Query
		if err := json.NewDecoder(r.Body).Decode(&query); err != nil || !strings.HasSuffix(r.URL.Path, "v1alpha1/queries") {
			t.Errorf("%s sent %s %s", line, r.Method, r.URL)
		}
		arrived <- query.Spec
		query.Status = searchv1alpha1.QueryStatus{Complete: true, Members: []searchv1alpha1.QueryMember{{Name: "m1"}}, History: &searchv1alpha1.HistoryStatus{}}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(query)
	}))
	config, file := clientcmdapi.NewConfig(), filepath.Join(t.TempDir(), "config")
	config.Clusters["c"], config.Contexts["c"], config.CurrentContext = &clientcmdapi.Cluster{Server: server.URL + path}, &clientcmdapi.Context{Cluster: "c"}, "c"
	if err := clientcmd.WriteToFile(*config, file); err != nil {
		t.Fatal(err)
	}
	cmd := NewCommand(genericiooptions.NewTestIOStreamsDiscard())
	cmd.SetArgs(append(strings.Fields(line), "--kubeconfig", file))
	err := cmd.ExecuteContext(t.Context())
	server.Close()
	for len(arrived) > 0 {
		asked = append(asked, <-arrived)
	}
	return asked, err
}

func TestEveryCommandInThePastAsksAboutItOrRefuses(t *testing.T) {
	past := searchv1alpha1.PastPath("prod", then)
	for _, line := range []string{"search", "problems", "images", "images --workloads", "capacity", "drift deploy", "tree deploy/web", "check"} {
		asked, err := runAgainst(t, past, line)
		if len(asked) == 0 {
			t.Errorf("%s asked nothing: %v", line, err)
		}
		for _, spec := range asked {
			if spec.Scope != "prod" || spec.At == nil || !spec.At.Time.Equal(then) {
				t.Errorf("%s asked about %q at %v", line, spec.Scope, spec.At)
			}
		}
	}
	for _, line := range []string{
		"status", "doctor", "can-i get pods", "ui", "releases", "kubeconfig", "problems --watch", "changes --follow", "search --contexts c",
		"nodes patch --all --cordon", "unjoin m1 --host-only", "webhook-config m1",
	} {
		if asked, err := runAgainst(t, past, line); len(asked) > 0 || err == nil || !strings.Contains(err.Error(), "works only on the present") {
			t.Errorf("%s asked %v, and ended with %v", line, asked, err)
		}
	}
	if asked, err := runAgainst(t, searchv1alpha1.ScopePath("prod")+"/at/noon", "search"); len(asked) > 0 || err == nil {
		t.Errorf("a context with a bad time asked %v, and ended with %v", asked, err)
	}
}

func TestChangesTakesItsTimesFromTheContext(t *testing.T) {
	asked, err := runAgainst(t, searchv1alpha1.PastPath("prod", then), "changes deploy/web@m2 --since 20m ago")
	if err != nil {
		t.Fatal(err)
	}
	if spec := asked[0]; !spec.Changes.Until.Time.Equal(then) || !spec.Changes.Since.Time.Equal(then.Add(-20*time.Minute)) ||
		spec.Kinds[0] != "deploy" || spec.Changes.Name != "web" || spec.Clusters.ClusterNames[0] != "m2" {
		t.Errorf("in the past, it asked %+v with %+v", spec, spec.Changes)
	}
	asked, err = runAgainst(t, searchv1alpha1.ScopePath("prod"), "changes --until now")
	if err != nil || asked[0].Changes.Since != nil || asked[0].Changes.Until != nil {
		t.Errorf("the present was not left to the server's clock: %+v, %v", asked, err)
	}
}

func TestChangesRefusesBadArgumentsBeforeItAsks(t *testing.T) {
	for line, cause := range map[string]string{
		"--since soon": "is not a time", "--until 2999-01-01": "in the future", "--since 1h --until 2h": "is after --until", "-f --until 1h": "does not go with",
		"--limit -1": "0 or more", "deploy web": "one kind or object", "deploy/": "such as deploy", "deploy@m1": "such as deploy", "deploy/web@": "such as deploy",
		"/web": "such as deploy", "deploy/web@m1 -c m2": "not both", "-o xml": "diff", "--color red": "auto, always or never",
	} {
		if asked, err := runAgainst(t, searchv1alpha1.ScopePath("all"), "changes "+line); len(asked) > 0 || err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("changes %s: got %v after %d questions, want %q", line, err, len(asked), cause)
		}
	}
}
