package faults

import (
	"strconv"
	"testing"

	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

func TestCommandDoctorNamesAMembersFault(t *testing.T) {
	shell, m3 := fixture.Shell(t, admin), fleet.Member("m3")
	doctor := func() harness.Outcome { return shell.Fleetlens("doctor") }
	m3.RecoverAfter(t)

	harness.Must(t, m3.Join(t.Context(), harness.WithSecretKey("token", []byte("expired"))))
	shell.Eventually(doctor, false, "ok member/m1", "BROKEN member/m3 not Ready (BadCredentials)", "fleetlens join m3 again", "repeat the earlier flags")

	harness.Must(t, m3.Join(t.Context()))
	m3.Relay.Stop()
	shell.Eventually(doctor, false, "BROKEN member/m3 not Ready (Unreachable)", "--endpoint")
	shell.Eventually(func() harness.Outcome { return shell.Fleetlens("can-i list pods") }, true, "m1 yes", "m3 unknown")
	shell.Fleetlens("status m3").Succeeds("m3 False False")
}

func TestCommandDoctorPointsToLocalWhileTheHostIsDown(t *testing.T) {
	port, err := fleet.FreePort()
	harness.Must(t, err)
	down := admin.HostConfig()
	down.Host = "https://127.0.0.1:" + strconv.Itoa(port)
	fleet.NewShell(t, map[string]*rest.Config{"host": down}).Fleetlens("doctor").Fails("BROKEN host", "fleetlens local")
}
