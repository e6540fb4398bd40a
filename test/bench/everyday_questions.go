package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/workload"
)

// everyday is a question that people ask of a fleet.
type everyday struct {
	name string
	// folder is where its profile goes.
	folder string
	// ask asks about the first of a server's members.
	ask func(ctx context.Context, l *localServer, members int) ([]byte, error)
	answer

	// faster is the target against the release, if there is one.
	faster float64
	// atHalf takes the comparison at half the members.
	atHalf bool
	// pace marks the question whose time is the target of those that are paced. The release is not asked those.
	pace, paced bool
}

func command(args ...string) func(context.Context, *localServer, int) ([]byte, error) {
	return func(ctx context.Context, l *localServer, members int) ([]byte, error) {
		return l.command(ctx, members, args...)
	}
}

func searchPods(args ...string) func(context.Context, *localServer, int) ([]byte, error) {
	return command(append([]string{"search", "--kind=pods"}, args...)...)
}

func everydayQuestions() []everyday {
	like := workload.Pod{Index: workload.MinPods / 2}
	word, image := like.App(), like.Facts().Images[0]
	tag := image[strings.LastIndex(image, ":"):]
	for len(like.Facts().Values) == 0 {
		like.Index++
	}
	value := like.Facts().Values[0]
	return []everyday{
		{name: "a bare scan", folder: "scan", ask: searchPods("--limit=1"), answer: firstRow()},
		{name: "count by cluster", folder: "count", faster: 10, ask: searchPods("--group-by=cluster"), answer: countByCluster()},
		{name: "the ten with most restarts", folder: "restarts", faster: 5, ask: searchPods("--sort=-Restarts", "--limit=10"), answer: mostRestarts(10)},
		{
			name: "a word of text", folder: "text", faster: 20, ask: searchPods(word),
			answer: rowsOf(func(p workload.Pod) bool { return strings.Contains(p.App(), word) }),
		},
		{
			name: "CEL, an image's tag", folder: "cel-image", faster: 5,
			ask: searchPods(fmt.Sprintf("--where=object.spec.containers.exists(c, c.image.endsWith(%q))", tag)),
			answer: rowsOf(func(p workload.Pod) bool {
				return slices.ContainsFunc(p.Facts().Images, func(image string) bool { return strings.HasSuffix(image, tag) })
			}),
		},
		{
			name: "CEL, a variable's value", folder: "cel-env",
			ask:    searchPods(fmt.Sprintf("--where=object.spec.containers.exists(c, c.env.exists(e, has(e.value) && e.value == %q))", value)),
			answer: rowsOf(func(p workload.Pod) bool { return slices.Contains(p.Facts().Values, value) }),
		},
		{name: "`images`", folder: "images", faster: 30, ask: command("images"), answer: imagesInUse()},
		{name: "`capacity`", folder: "capacity-half", faster: 30, atHalf: true, ask: command("capacity"), answer: capacity(false)},
		{name: "`capacity`", folder: "capacity", pace: true, ask: command("capacity"), answer: capacity(false)},
		{name: "`capacity --by node`", folder: "capacity-node", ask: command("capacity", "--by=node"), answer: capacity(true)},
		{name: "`problems`", folder: "problems", paced: true, ask: command("problems"), answer: noProblems()},
		{name: "the dashboard's Fleet view", folder: "fleet-view", paced: true, ask: askFleetView, answer: fleetView()},
	}
}

// askFleetView sends the queries of ui/src/fleet/questions.ts in the order of answers.ts there: problems and nodes at
// once, and requests when problems has named the members.
func askFleetView(ctx context.Context, l *localServer, _ int) ([]byte, error) {
	sums := func(format string) []searchv1alpha1.Column {
		return []searchv1alpha1.Column{{Name: "cpu", Expression: fmt.Sprintf(format, "cpu")}, {Name: "memory", Expression: fmt.Sprintf(format, "memory")}}
	}
	var problems, nodes, requests gjson.Result
	var asking errgroup.Group
	asking.Go(func() (err error) {
		nodes, err = l.query(ctx, searchv1alpha1.QuerySpec{
			Kinds: []string{"nodes"}, GroupBy: []string{"cluster", "Status"}, Columns: sums("object.?status.?allocatable.?%s.orValue('0')"), Limit: 10_000,
		})
		return err
	})
	asking.Go(func() (err error) {
		if problems, err = l.query(ctx, searchv1alpha1.QuerySpec{Problems: &searchv1alpha1.ProblemsSpec{}, Limit: 2000}); err != nil {
			return err
		}
		spec := searchv1alpha1.QuerySpec{
			Kinds: []string{"pods"}, FieldSelector: "status.phase!=Succeeded,status.phase!=Failed,spec.nodeName!=",
			GroupBy: []string{"cluster"}, Columns: sums("podRequest(object, '%s')"), Limit: 10_000,
		}
		for _, cluster := range problems.Get("pods.#.cluster").Array() {
			spec.Clusters.ClusterNames = append(spec.Clusters.ClusterNames, cluster.Str)
		}
		requests, err = l.query(ctx, spec)
		return err
	})
	err := asking.Wait()
	return fmt.Appendf(nil, `{"problems":%s,"nodes":%s,"requests":%s}`, problems.Raw, nodes.Raw, requests.Raw), err
}
