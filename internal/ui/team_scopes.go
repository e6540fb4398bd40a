package ui

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const (
	// maxScopes bounds the Scopes that are tried for a person, scopeTrials how many at once, and scopesTimeout all of it.
	maxScopes     = 500
	scopeTrials   = 16
	scopesTimeout = 30 * time.Second
)

// usableScopes is what the page lets a person choose from.
type usableScopes struct {
	Scopes []string `json:"scopes"`
	// Cut says that some Scopes were not tried.
	Cut bool `json:"cut,omitempty"`
	// Refusal is the host's, for someone who may use none. It has the name by which the host knows them.
	Refusal string `json:"refusal,omitempty"`
}

func (t *team) listScopes(w http.ResponseWriter, r *http.Request, person http.RoundTripper) {
	ctx, cancel := context.WithTimeout(r.Context(), scopesTimeout)
	defer cancel()
	usable, err := t.findScopes(ctx, person)
	if err != nil {
		refuse(w, http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable, err.Error())
		return
	}
	answer(w, usable)
}

// findScopes tries each scope as the person. The dashboard lists the Scopes as itself, since a tenant may use one
// without the right to learn of the others, and it names only those that the person may use.
func (t *team) findScopes(ctx context.Context, person http.RoundTripper) (*usableScopes, error) {
	usable, names := &usableScopes{Scopes: []string{}}, []string{t.Scope}
	if t.Scope == "" {
		list, err := t.own.FleetV1alpha1().Scopes().List(ctx, metav1.ListOptions{Limit: maxScopes})
		if err != nil {
			return nil, fmt.Errorf("the dashboard cannot list the Scopes: %w", err)
		}
		usable.Cut, names = list.Continue != "", []string{fleetv1alpha1.ScopeAll, fleetv1alpha1.ScopeView}
		for _, scope := range list.Items {
			names = append(names, scope.Name)
		}
		names = append(names, fleetv1alpha1.ScopeQualified)
	}
	refusals := make([]string, len(names))
	trials, ctx := errgroup.WithContext(ctx)
	trials.SetLimit(scopeTrials)
	for i, name := range names {
		trials.Go(func() (err error) {
			refusals[i], err = t.tryScope(ctx, person, name)
			return err
		})
	}
	if err := trials.Wait(); err != nil {
		return nil, err
	}
	for i, name := range names {
		// To the dashboard, qualified is only another name for all.
		if refusals[i] == "" && (name != fleetv1alpha1.ScopeQualified || !slices.Contains(usable.Scopes, fleetv1alpha1.ScopeAll)) {
			usable.Scopes = append(usable.Scopes, name)
		}
	}
	if len(usable.Scopes) == 0 {
		usable.Refusal = refusals[0]
	}
	return usable, nil
}

// tryScope returns why the person cannot use a scope, or "" if they can.
func (t *team) tryScope(ctx context.Context, person http.RoundTripper, scope string) (refusal string, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, t.target.JoinPath(searchv1alpha1.ScopePath(scope), "healthz").String(), nil)
	if err != nil {
		return "", err
	}
	resp, err := person.RoundTrip(req)
	if err != nil {
		return "", fmt.Errorf("the fleet does not answer: %w", err)
	}
	defer resp.Body.Close()
	var status metav1.Status
	_ = json.NewDecoder(io.LimitReader(resp.Body, 1<<16)).Decode(&status) // a reply that is no Status has only its code
	why := cmp.Or(status.Message, resp.Status)
	switch code := resp.StatusCode; {
	case code == http.StatusOK:
		return "", nil
	case code == http.StatusUnauthorized && !t.SignIn.Impersonate:
		return "", errors.New("the host does not accept your provider's token: it must trust the issuer and the client ID, or else the dashboard needs --impersonate, which is the chart's dashboard.impersonation.enabled")
	case code == http.StatusNotFound && scope == t.Scope:
		return "", fmt.Errorf("the dashboard was started for the scope %q, which the host does not have, or its Fleetlens server is too old", scope)
	// The host's refusal of the dashboard's own account names the route, and the server's the verb.
	case code == http.StatusForbidden && t.SignIn.Impersonate && strings.Contains(why, "impersonat") && !strings.Contains(why, "proxying"):
		return "", fmt.Errorf("the dashboard's own account lacks the rights to act as people: %s", why)
	case code == http.StatusNotFound && scope == fleetv1alpha1.ScopeAll:
		return "", errors.New("the host has no Fleetlens server, or one that is older than this dashboard")
	case code == http.StatusForbidden || code == http.StatusNotFound:
		return why, nil
	}
	return "", fmt.Errorf("the fleet does not answer: %s", why)
}
