// Catalogue writes the catalogue of problems into the manual, between its two markers.
package main

import (
	"log"
	"os"
	"strings"

	"fleetlens.io/fleetlens/internal/query/health"
)

func main() {
	const path, begin, end = "docs/problems.md", "<!-- make generate writes what follows. -->\n", "<!-- End of what is generated. -->"
	manual, err := os.ReadFile(path)
	before, rest, _ := strings.Cut(string(manual), begin)
	_, after, found := strings.Cut(rest, end)
	if err != nil || !found {
		log.Fatalf("%s lacks its markers: %v", path, err)
	}
	if err := os.WriteFile(path, []byte(before+begin+health.Manual()+end+after), 0o600); err != nil {
		log.Fatal(err)
	}
}
