// Command registry serves an empty image registry from memory, over plain HTTP, for the tests on real nodes.
//
//	registry ADDRESS:PORT
package main

import (
	"log"
	"net/http"
	"os"

	"github.com/google/go-containerregistry/pkg/registry"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: registry ADDRESS:PORT")
	}
	log.Fatal(http.ListenAndServe(os.Args[1], registry.New()))
}
