package sample

import (
	"fmt"
	"math/rand/v2"
	"time"

	"fleetlens.io/fleetlens/test/harness"
)

// script says what the containers of a site's apps do. Any other image is left to the harness, where a tag such as
// "missing" or "crash" breaks it.
func (s site) script(member string) harness.Script {
	return func(run harness.Run) *harness.Fate {
		starting := "starting " + run.Container.Image + " in " + member
		if run.ConfigMaps[checkout]["database"] == replicaAddress {
			return &harness.Fate{Log: []string{starting}, Exit: &harness.Exit{
				Code: 1, Log: []string{"connecting to " + replicaAddress, "fatal: cannot execute INSERT in a read-only transaction"},
			}}
		}
		for _, app := range s.apps {
			if app.fault == imagePull && app.image() == run.Container.Image {
				return &harness.Fate{ImageMissing: true}
			}
		}
		fate := run.Usual
		if fate.Exit == nil {
			fate.Traffic = request
		}
		return &fate
	}
}

// request makes up a line of an access log.
func request() string {
	paths := []string{"/", "/healthz", "/api/items", "/api/items/42", "/api/cart"}
	return fmt.Sprintf("%s GET %s 200 %dms", time.Now().Format(time.TimeOnly), paths[rand.IntN(len(paths))], 2+rand.IntN(40))
}
