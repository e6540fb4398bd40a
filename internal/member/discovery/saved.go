package discovery

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// saved is a catalog as an earlier process left it. It is believed only once the member has confirmed its ETags, which
// spares the download and nothing else.
type saved struct {
	ETags     [2]string   `json:"etags"`
	Resources []*Resource `json:"resources"`
}

func savedPath(folder, target string) string {
	return filepath.Join(folder, fmt.Sprintf("%x.json", sha256.Sum256([]byte(target))))
}

// loadSaved returns nothing for a file that cannot be read, and the member is then asked.
func loadSaved(path string) (s saved) {
	content, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(content, &s) != nil {
		return saved{}
	}
	return s
}

func (s saved) catalog() *Catalog {
	catalog := &Catalog{}
	for _, r := range s.Resources {
		if r != nil {
			catalog.add(*r)
		}
	}
	return catalog
}

// save writes by renaming, since other processes read and write the same file.
func (s saved) save(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".saving-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(json.NewEncoder(file).Encode(s), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
