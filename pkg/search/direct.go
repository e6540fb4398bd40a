package search

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/listwatch"
	"fleetlens.io/fleetlens/internal/object/rawjson"
)

// Secrets are rarely cached, and their values must not be. So a survey reads them from the members, as the caller, and
// keeps of each only what it has worked out.
const (
	// directTimeout is each member's time for all such reads.
	directTimeout = 20 * time.Second
	// directReserve is what they leave of the query's time.
	directReserve = 4 * time.Second
	directPage    = "100"
	maxDirect     = 32
)

// askEachMember has the picked members asked, some at once.
func (s *survey) askEachMember(ctx context.Context, ask func(context.Context, int, *member.Member)) {
	if end, isSet := ctx.Deadline(); isSet { // so that a slow member is a gap, and not the query's end
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, end.Add(-directReserve))
		defer cancel()
	}
	var asking errgroup.Group
	asking.SetLimit(maxDirect)
	for i, m := range s.picked {
		asking.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, directTimeout)
			defer cancel()
			ask(ctx, i, m)
			return nil
		})
	}
	_ = asking.Wait()
}

// get hands the body of a member's reply to read.
func (s *survey) get(ctx context.Context, m *member.Member, path string, query url.Values, read func(io.Reader) error) error {
	if problem := m.Health().Problem; problem != nil {
		return apierrors.NewServiceUnavailable(problem.Message)
	}
	resp, err := member.OnlySuccess(s.caller.Send(m, member.NewRequest(ctx, http.MethodGet, path, query, nil))) //nolint:bodyclose // closed below, or by OnlySuccess
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if err = read(resp.Body); err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.answered = true
	}
	return err
}

// listDirectly calls each for the objects of a core resource in the query's namespaces. An object is valid only during
// the call. What cannot be read is noted as a gap in what.
func (s *survey) listDirectly(ctx context.Context, m *member.Member, what, resource string, selectors url.Values, each func(object string)) {
	list := func(namespace string) error {
		path, query := "/api/v1/"+resource, url.Values{"limit": {directPage}, "labelSelector": selectors["labelSelector"], "fieldSelector": selectors["fieldSelector"]}
		if namespace != "" {
			path = "/api/v1/namespaces/" + namespace + "/" + resource
		}
		for {
			var page listwatch.Page
			err := s.get(ctx, m, path, query, func(body io.Reader) (err error) {
				page, err = listwatch.ReadPage(body, func(_ []metav1.TableColumnDefinition, object, _ []byte) error {
					each(rawjson.View(object))
					return nil
				})
				return err
			})
			if apierrors.IsForbidden(err) {
				s.miss(m.Name, what, refusalIn(true, namespace), err)
			} else if err != nil {
				s.miss(m.Name, what, err.Error(), apierrors.NewServiceUnavailable(fmt.Sprintf("cluster %s cannot answer: %v", m.Name, err)))
			}
			if query.Set("continue", page.Continue); err != nil || page.Continue == "" {
				return err
			}
		}
	}
	namespaces := s.plan.Namespaces
	if len(namespaces) == 0 && apierrors.IsForbidden(list("")) {
		namespaces = m.Spec().Namespaces // a kubeconfig's context may have rights in its own
	}
	for _, namespace := range namespaces {
		_ = list(namespace) // it has noted the gap
	}
}
