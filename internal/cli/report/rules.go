package report

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"fleetlens.io/fleetlens/internal/query/expr"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const maxRulesBytes = 1 << 20

// Rule is a team's own check. An object of its kinds for which where is true is a finding.
type Rule struct {
	name, where, message, fix string
	kinds                     []string
	severity                  searchv1alpha1.Severity
	// place is its file and line.
	place string
}

// LoadRules reads a file of rules, or standard input for "-".
func LoadRules(path string, stdin io.Reader) ([]Rule, error) {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		stdin = file
	}
	content, err := io.ReadAll(io.LimitReader(stdin, maxRulesBytes+1))
	if err != nil {
		return nil, err
	}
	rules, err := parseRules(path, content)
	if err != nil {
		return nil, fmt.Errorf("%s: %s", path, strings.TrimPrefix(err.Error(), "yaml: "))
	}
	return rules, nil
}

func parseRules(path string, content []byte) (rules []Rule, _ error) {
	if len(content) > maxRulesBytes {
		return nil, errors.New("it is larger than 1 MiB")
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) && len(rules) > 0 {
			return rules, nil
		} else if errors.Is(err, io.EOF) {
			return nil, errors.New("it has no rules")
		} else if err != nil {
			return nil, err
		} else if document.Content[0].Tag == "!!null" {
			continue
		}
		top, err := fieldsOf(document.Content[0], "rules")
		if err != nil {
			return nil, err
		} else if top["rules"] == nil || top["rules"].Kind != yaml.SequenceNode {
			return nil, fmt.Errorf("line %d: rules must be a list", document.Content[0].Line)
		}
		for _, item := range top["rules"].Content {
			rule, err := parseRule(item)
			if err != nil {
				return nil, err
			} else if slices.ContainsFunc(rules, func(other Rule) bool { return other.name == rule.name }) {
				return nil, fmt.Errorf("line %d: another rule is called %q too", item.Line, rule.name)
			}
			rule.place = fmt.Sprintf("%s: line %d", path, item.Line)
			rules = append(rules, rule)
		}
	}
}

// fieldsOf returns the values of a mapping that may have some keys.
func fieldsOf(node *yaml.Node, keys ...string) (map[string]*yaml.Node, error) {
	if node.Kind != yaml.MappingNode {
		return nil, fmt.Errorf("line %d: keys with values belong here: %s", node.Line, strings.Join(keys, ", "))
	}
	fields := map[string]*yaml.Node{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], cmp.Or(pair[1].Alias, pair[1])
		if !slices.Contains(keys, key.Value) {
			return nil, fmt.Errorf("line %d: unknown key %.70q: the keys are %s", key.Line, key.Value, strings.Join(keys, ", "))
		} else if fields[key.Value] != nil {
			return nil, fmt.Errorf("line %d: %s is set twice", key.Line, key.Value)
		}
		fields[key.Value] = value
	}
	return fields, nil
}

func parseRule(node *yaml.Node) (Rule, error) {
	fields, err := fieldsOf(node, "name", "kinds", "where", "message", "severity", "fix")
	if err != nil {
		return Rule{}, err
	}
	var r Rule
	var severity string
	for _, f := range []struct {
		key string
		to  *string
	}{{"name", &r.name}, {"where", &r.where}, {"message", &r.message}, {"severity", &severity}, {"fix", &r.fix}} {
		value := fields[f.key]
		switch {
		case value != nil && !strings.HasPrefix(value.ShortTag(), "!!"): // YAML would drop the ! and the word after it
			return r, fmt.Errorf("line %d: a value that starts with ! needs quotes around it", value.Line)
		case value != nil && value.Kind != yaml.ScalarNode:
			return r, fmt.Errorf("line %d: %s must be text: put quotes around it", value.Line, f.key)
		case value != nil && value.Tag != "!!null":
			*f.to = strings.TrimSpace(value.Value)
		}
		if *f.to == "" && f.key != "severity" && f.key != "fix" {
			return r, fmt.Errorf("line %d: the rule has no %s", node.Line, f.key)
		}
	}
	if kinds := fields["kinds"]; kinds != nil && kinds.Kind == yaml.ScalarNode && kinds.Tag != "!!null" {
		r.kinds = []string{kinds.Value}
	} else if kinds == nil || kinds.Decode(&r.kinds) != nil || len(r.kinds) == 0 {
		return r, fmt.Errorf("line %d: the rule needs kinds, such as [deployments]", cmp.Or(kinds, node).Line)
	}
	r.severity = cmp.Or(searchv1alpha1.Severity(strings.ToLower(severity)), searchv1alpha1.SeverityWarning)
	if !slices.Contains([]searchv1alpha1.Severity{searchv1alpha1.SeverityCritical, searchv1alpha1.SeverityWarning, searchv1alpha1.SeverityInfo}, r.severity) {
		return r, fmt.Errorf("line %d: severity must be critical, warning or info, not %.20q", fields["severity"].Line, severity)
	}
	if program, err := expr.Compile(r.where); err != nil {
		return r, fmt.Errorf("line %d: where: %w", fields["where"].Line, err)
	} else if !program.MayBeBool() {
		return r, fmt.Errorf("line %d: where must be true or false", fields["where"].Line)
	}
	return r, nil
}

// applyRule returns a rule's findings, and whether it has seen all of its objects. Each kind is asked for by itself, so
// that one which cannot be read hides no other.
func (a *Asker) applyRule(ctx context.Context, spec searchv1alpha1.QuerySpec, rule Rule) (findings []searchv1alpha1.Finding, isWhole bool, _ error) {
	isWhole = true
	for _, kind := range rule.kinds {
		spec.Kinds, spec.Where = []string{kind}, rule.where
		status, err := a.survey(ctx, spec)
		if isPartial(err) {
			a.leftOut(kind, err)
			isWhole = false
			continue
		} else if apierrors.IsInvalid(err) {
			return nil, false, fmt.Errorf("%s: %s", rule.place, strings.TrimPrefix(err.Error(), "the query is invalid: "))
		} else if err != nil {
			return nil, false, err
		}
		for _, u := range status.Unevaluated {
			a.note("Warning: %s: rule %s leaves %s unchecked", rule.place, rule.name, Count(u.Objects, "object"))
			a.notePartial()
		}
		if len(status.UnknownNamespaces) > 0 {
			a.notePartial()
		}
		isWhole = isWhole && status.Complete && len(status.Unevaluated) == 0 && len(status.UnknownNamespaces) == 0
		for _, row := range status.Rows {
			findings = append(findings, searchv1alpha1.Finding{
				Cluster: row.Cluster, APIVersion: row.APIVersion, Kind: row.Kind, Namespace: row.Namespace, Name: row.Name,
				Check: rule.name, Severity: rule.severity, Message: rule.message, Fix: rule.fix,
			})
		}
	}
	return findings, isWhole, nil
}
