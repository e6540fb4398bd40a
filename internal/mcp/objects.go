package mcp

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"fleetlens.io/fleetlens/internal/cli/report"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// objectArgs names one object, as the Query API's related does.
type objectArgs struct {
	Kind      string `json:"kind" jsonschema:"as for kubectl: deploy"`
	Name      string `json:"name" jsonschema:"web, or deploy/web@m1"`
	Cluster   string `json:"cluster,omitempty" jsonschema:"needed if several have the name"`
	Namespace string `json:"namespace,omitempty"`
}

func (o objectArgs) name() searchv1alpha1.ObjectName {
	return searchv1alpha1.ObjectName{Cluster: o.Cluster, Kind: o.Kind, Namespace: o.Namespace, Name: o.Name}
}

// noise has the paths of the fields that only machines read.
var noise = [][]string{
	{"metadata", "managedFields"}, {"metadata", "resourceVersion"}, {"metadata", "uid"}, {"metadata", "selfLink"},
	{"metadata", "annotations", corev1.LastAppliedConfigAnnotation}, {"metadata", "annotations", "kapp.k14s.io/original"},
	{"metadata", "annotations", "objectset.rio.cattle.io/applied"},
}

// get asks a query for the object, since the scope's own API would return a Secret whole.
func (c *call) get(ctx context.Context, args objectArgs) error {
	row, err := c.asker.Locate(ctx, c.scope, new(args.name()), true)
	if err != nil {
		return err
	} else if row.Object == nil {
		return errors.New("the server has not sent the object")
	}
	var object unstructured.Unstructured
	if err := object.UnmarshalJSON(row.Object.Raw); err != nil {
		return err
	}
	for _, path := range noise {
		unstructured.RemoveNestedField(object.Object, path...)
	}
	binary, _ := object.Object["binaryData"].(map[string]any)
	for key, value := range binary { // base64 would fill pages, and tell a model nothing
		if decoded, err := base64.StdEncoding.DecodeString(fmt.Sprint(value)); err == nil {
			binary[key] = "(" + report.Count(len(decoded), "byte") + ", not shown)"
		}
	}
	text, err := yaml.Marshal(object.Object)
	if err != nil {
		return err
	}
	c.narrow = "pick fields with the columns of search"
	for text := range strings.SplitSeq(strings.TrimSuffix(string(text), "\n"), "\n") {
		// A long line is folded and not shortened, since no other tool would show its end.
		for text = visible(text); len(text) > c.cellBytes(); {
			part := strings.ToValidUTF8(text[:c.cellBytes()-len("↩")], "")
			c.add(part + "↩")
			text = text[len(part):]
		}
		c.add(text)
	}
	return nil
}

type treeArgs struct {
	objectArgs
	Events bool `json:"events,omitempty" jsonschema:"routine events too"`
}

func (c *call) tree(ctx context.Context, args treeArgs) error {
	c.narrow = "ask for the tree of an object further down, or use search"
	r, err := c.asker.Tree(ctx, searchv1alpha1.QuerySpec{Limit: defaultLimit}, args.name(), args.Events)
	return c.show(r, "table", err)
}
