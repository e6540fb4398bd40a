package main

import (
	"context"
	"fmt"
	"os/exec"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"fleetlens.io/fleetlens/internal/mcp"
	"fleetlens.io/fleetlens/test/workload"
)

// assistant asks fleetlens mcp a wide question with each tool, and measures the largest answer.
func (b *bench) assistant(ctx context.Context, sites ...*site) error {
	l, err := newLaptop(ctx, sites[0])
	if err != nil {
		return err
	}
	server := exec.CommandContext(ctx, l.fleetlens, "mcp", "--contexts=*")
	server.Env = []string{"HOME=" + l.home}
	session, err := sdk.NewClient(&sdk.Implementation{Name: "bench"}, nil).Connect(ctx, &sdk.CommandTransport{Command: server}, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	type args = map[string]any
	pods, pod, total := []string{"pods"}, workload.Pod{}, fmt.Sprint(l.members*l.pods)
	largest := 0
	for _, c := range []struct {
		tool string
		args args
		want string
	}{
		{"search", args{"kinds": pods}, total + " match in all"},
		{"search", args{"kinds": pods, "limit": 5000, "columns": []args{{"name": "all", "expression": "object"}}}, total + " match in all"},
		{"search", args{"kinds": pods, "groupBy": []string{"cluster", "name"}}, total + " match in all"},
		{"search", args{"kinds": pods, "text": "nowhere-at-all"}, "Nothing matches"},
		{"members", args{}, memberName(0)},
		{"problems", args{"wide": true}, "Cluster data"},
		{"get", args{"kind": "pod", "name": pod.Name(), "cluster": memberName(0)}, "kind: Pod"},
		{"tree", args{"kind": "node", "name": pod.Node(), "cluster": memberName(0)}, pod.Name()},
		{"logs", args{"labelSelector": workload.AppLabel}, total + " pods"},
		{"changes", args{"all": true}, "Cluster data"},
		{"drift", args{"kinds": pods, "clusters": []string{memberName(0), memberName(1)}}, "match in all"},
		{"images", args{}, "To go on"},
		{"capacity", args{"by": "node"}, "To go on"},
		{"check", args{"set": "security", "level": "restricted"}, "To go on"},
	} {
		result, err := session.CallTool(ctx, &sdk.CallToolParams{Name: c.tool, Arguments: c.args})
		if err != nil {
			return err
		}
		text := result.Content[0].(*sdk.TextContent).Text
		if !strings.Contains(text, c.want) || result.IsError && c.tool != "logs" {
			return fmt.Errorf("%s %v lacks %q: %.1000s", c.tool, c.args, c.want, text)
		}
		largest = max(largest, len(text))
	}
	b.add(l.site, row{
		name: "`mcp`, the largest answer of any tool", measured: count(largest) + " bytes",
		target: "at most " + count(mcp.DefaultMaxBytes), verdict: verdict(largest <= mcp.DefaultMaxBytes),
	})
	return nil
}
