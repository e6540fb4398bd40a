package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	searchclient "fleetlens.io/fleetlens/pkg/generated/clientset/versioned/typed/search/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
	"fleetlens.io/fleetlens/test/workload"
)

// localSyncTimeout leaves a case time for today's server after a release that never syncs.
const localSyncTimeout = 7 * time.Minute

var errTimeLimit = errors.New("over a query's time limit")

// localServer is one binary's `fleetlens local`, on generated members.
type localServer struct {
	*harness.Hostless
	shape   shape
	queries rest.Interface
	synced  usage
}

func startLocalServer(ctx context.Context, binary, home string, s shape, contexts map[string]*rest.Config) (*localServer, error) {
	h, err := harness.StartHostless(ctx, binary, home, contexts, "--on-demand-memory=16Gi", "--on-demand-idle=1h")
	if err != nil {
		return nil, err
	}
	config := rest.CopyConfig(h.Root)
	config.QPS, config.DisableCompression, config.WarningHandler = -1, true, rest.NoWarnings{}
	client, err := searchclient.NewForConfig(config)
	if err != nil {
		h.Kill()
		return nil, err
	}
	return &localServer{Hostless: h, shape: s, queries: client.RESTClient()}, nil
}

// sync fills the cache, and notes what that cost. It asks by label, so that asking adds next to no CPU time.
func (l *localServer) sync(ctx context.Context, settle time.Duration) (err error) {
	for _, spec := range []searchv1alpha1.QuerySpec{
		{Kinds: []string{"nodes"}, Limit: 1},
		{Kinds: []string{"pods"}, Limit: 1, LabelSelector: workload.AppLabel + "=" + workload.Pod{}.App()},
	} {
		err := harness.Wait(ctx, localSyncTimeout, func(ctx context.Context) error {
			_, err := l.query(ctx, spec)
			if err != nil {
				_ = pause(ctx, time.Second) // Wait alone would ask five times as often
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	l.synced, err = syncCost(ctx, process(l.PID()), settle)
	return err
}

// query returns the status of a complete answer.
func (l *localServer) query(ctx context.Context, spec searchv1alpha1.QuerySpec) (gjson.Result, error) {
	spec.Scope = "all"
	result := l.queries.Post().Resource("queries").Body(&searchv1alpha1.Query{Spec: spec}).Do(ctx)
	if err := result.Error(); apierrors.IsTimeout(err) {
		return gjson.Result{}, errTimeLimit
	} else if err != nil {
		return gjson.Result{}, err
	}
	reply, err := result.Raw()
	status := gjson.GetBytes(reply, "status")
	if err == nil && (!status.Get("complete").Bool() || len(status.Get("members").Array()) != l.shape.members) {
		err = fmt.Errorf("the answer is partial: %.500s", status.Get("warnings").Raw)
	}
	return status, err
}

// limitNote is all that a command with a complete answer may print on standard error.
var limitNote = regexp.MustCompile(`^(Showing \d+ of \d+\.\n)?$`)

// command runs the binary's own command on the first of the members, and returns its JSON.
func (l *localServer) command(ctx context.Context, members int, args ...string) ([]byte, error) {
	cmd := l.Command(ctx, args...)
	cmd.Args = append(cmd.Args, "--output=json")
	if members < l.shape.members {
		for i := range members {
			cmd.Args = append(cmd.Args, "--cluster="+memberName(i))
		}
	}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	switch {
	case err != nil && strings.Contains(stderr.String(), "Error from server (Timeout)"):
		return nil, errTimeLimit
	case err != nil || !limitNote.Match(stderr.Bytes()):
		return nil, errors.Join(err, fmt.Errorf("fleetlens %s printed: %.500s", args[0], &stderr))
	}
	return out, nil
}
