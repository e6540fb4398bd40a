package server

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestReplicaFlagsAreChecked(t *testing.T) {
	const elect = "--leader-elect --advertise-address=192.0.2.1 "
	for flags, want := range map[string]string{
		elect: "<nil>",
		"--leader-elect --bind-address=127.0.0.1": "<nil>",
		"--leader-elect":                            "needs --advertise-address",
		"--leader-elect --advertise-address=::":     "needs --advertise-address",
		"--health-port=8081":                        "need --leader-elect",
		elect + "--secure-port=8081":                "must differ",
		elect + "--health-port=70000":               "between 1 and 65535",
		elect + "--leader-elect-lease-duration=10s": "--leader-elect-lease-duration must be longer",
		elect + "--leader-elect-retry-period=10s":   "--leader-elect-renew-deadline must be longer",
		elect + "--leader-elect-retry-period=0":     "more than 0",
		elect + "--leader-elect-resource-lock=x":    "must be leases",
		elect + "--leader-elect-resource-name=A/b":  "--leader-elect-resource-name",
	} {
		options, fs := NewServeOptions(), pflag.NewFlagSet("serve", pflag.ContinueOnError)
		for _, set := range options.Flags().FlagSets {
			fs.AddFlagSet(set)
		}
		if err := fs.Parse(strings.Fields(flags)); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(options.Validate()); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", flags, got, want)
		}
	}
}

func TestAStopEndsOnlyStreams(t *testing.T) {
	const scope = "/apis/search.fleetlens.io/v1alpha1/proxying/all/proxy"
	for path, want := range map[string]bool{
		"/apis/search.fleetlens.io/v1alpha1/members?watch=1":    true,
		scope + "/api/v1/pods?watch":                            true,
		scope + "/apis/apps/v1/watch/deployments":               true,
		scope + "/api/v1/namespaces/a/pods/web/log?follow=true": true,
		scope + "/api/v1/namespaces/a/pods/web/log":             false,
		scope + "/api/v1/pods?watch=false":                      false,
		scope + "/api/v1/namespaces/watch/pods":                 false,
	} {
		if isStream(httptest.NewRequest(http.MethodGet, path, nil)) != want || isStream(httptest.NewRequest(http.MethodPatch, path, nil)) {
			t.Errorf("%s: want %v for a GET, and false for a PATCH", path, want)
		}
	}
}
