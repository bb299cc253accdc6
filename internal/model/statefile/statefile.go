// Package statefile keeps a list of items in a file that is replaced atomically and that shows any damage.
// A file is JSON lines: a Header, the items, and the SHA-256 of the lines before.
package statefile

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// maxBytes is some thirty times the size of a snapshot of 150,000 endpoints.
const maxBytes = 512 << 20

const trailerFormat = "{\"sha256\":\"%x\"}\n"

// Header says what a file holds.
type Header struct {
	Format  string    `json:"format"`
	Version int       `json:"version"`
	Source  string    `json:"source,omitempty"`
	Saved   time.Time `json:"saved"`

	// ClusterID is the ID of the source cluster, if that was known.
	ClusterID string `json:"clusterID,omitempty"`
}

// Write replaces the file at path. Whenever the process or the machine stops, the path has the old content or the new.
func Write[T any](path string, header Header, items iter.Seq[T]) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, tempPrefix(path))
	if err != nil {
		return err
	}
	// This removes the temporary file after a failure. After a success it has been renamed.
	defer os.Remove(file.Name())
	if err := errors.Join(encode(file, header, items), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	folder, err := os.Open(dir)
	if err == nil {
		// Some file systems cannot sync a folder, and the rename has happened either way.
		_ = folder.Sync()
		_ = folder.Close()
	}
	return nil
}

func encode[T any](file io.Writer, header Header, items iter.Seq[T]) error {
	buffered, sum := bufio.NewWriter(file), sha256.New()
	encoder := json.NewEncoder(io.MultiWriter(buffered, sum))
	if err := encoder.Encode(header); err != nil {
		return err
	}
	for item := range items {
		if err := encoder.Encode(item); err != nil {
			return err
		}
	}
	_, err := fmt.Fprintf(buffered, trailerFormat, sum.Sum(nil))
	return errors.Join(err, buffered.Flush())
}

// Read returns the content of a whole, undamaged file of the wanted format, version and source.
func Read[T any](path string, want Header) (found Header, items []T, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return found, nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxBytes {
		return found, nil, fmt.Errorf("it is not a regular file of at most %d MiB", maxBytes>>20)
	}
	file, err := os.Open(path)
	if err != nil {
		return found, nil, err
	}
	defer file.Close()
	return decode[T](bufio.NewReader(file), want)
}

func decode[T any](file *bufio.Reader, want Header) (found Header, items []T, err error) {
	var header Header
	// A read error shows up below, as a line that does not parse.
	line, _ := file.ReadBytes('\n')
	switch {
	case json.Unmarshal(line, &header) != nil || header.Format != want.Format:
		return found, nil, fmt.Errorf("it is damaged, or not a %s file", want.Format)
	case header.Version != want.Version:
		return found, nil, fmt.Errorf("it has format version %d, and this build reads version %d", header.Version, want.Version)
	case header.Source != want.Source:
		return found, nil, fmt.Errorf("it was saved from %q, not %q", header.Source, want.Source)
	}
	for sum := sha256.New(); ; {
		sum.Write(line)
		line, _ = file.ReadBytes('\n')
		if _, err := file.Peek(1); err != nil {
			if !bytes.Equal(line, fmt.Appendf(nil, trailerFormat, sum.Sum(nil))) {
				return found, nil, errors.New("it is damaged: the checksum is missing or wrong")
			}
			return header, items, nil
		}
		var item T
		if err := json.Unmarshal(line, &item); err != nil {
			return found, nil, fmt.Errorf("it is damaged at line %d: %w", len(items)+2, err)
		}
		items = append(items, item)
	}
}

// RemoveLeftovers deletes the temporary files of earlier writers of path that were killed.
func RemoveLeftovers(path string) {
	// If the folder is unusable, the first Write reports that.
	entries, _ := os.ReadDir(filepath.Dir(path))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), tempPrefix(path)) {
			_ = os.Remove(filepath.Join(filepath.Dir(path), entry.Name()))
		}
	}
}

func tempPrefix(path string) string { return "." + filepath.Base(path) + ".tmp-" }
