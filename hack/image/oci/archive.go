package oci

import (
	"errors"
	"io/fs"
	"os"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
)

// WriteArchive writes the index as an OCI image layout in a tar file, which ctr images import takes.
func WriteArchive(path string, tag name.Tag, index v1.ImageIndex) error {
	folder, err := os.MkdirTemp("", "fleetlens-image-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	store, err := layout.Write(folder, empty.Index)
	if err != nil {
		return err
	}
	// containerd takes the image's name from an annotation of its own, and other tools from the standard one.
	names := map[string]string{"io.containerd.image.name": tag.String(), "org.opencontainers.image.ref.name": tag.String()}
	if err := store.AppendIndex(index, layout.WithAnnotations(names)); err != nil {
		return err
	}
	files, err := readFolder(os.DirFS(folder))
	if err != nil {
		return err
	}
	archive, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(writeTar(archive, files), archive.Close())
}

func readFolder(folder fs.FS) (files []file, err error) {
	err = fs.WalkDir(folder, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(folder, path)
		files = append(files, file{name: path, mode: 0o644, data: data})
		return err
	})
	return files, err
}
