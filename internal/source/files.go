package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/source/manifest"

	"k8s.io/apimachinery/pkg/util/wait"
)

// The files are polled because that, unlike change notification, works on every file system and sees a ConfigMap's swap of symlinks.
const (
	pollEvery = 400 * time.Millisecond
	// A file must stay unchanged for settleFor, so that it is not read between an editor's truncating and writing it.
	settleFor = 100 * time.Millisecond
)

// Files feeds a store from manifest files and folders.
type Files struct {
	store *Store
	paths []string
	// listed has the files of each path, from the last time that the path could be read.
	listed map[string][]string
	seen   []fileState
	// content has the last good content of each file.
	content map[string]objects
}

// fileState is what a file looked like from outside, or why it could not be looked at.
type fileState struct {
	name string
	info fs.FileInfo
	err  error
}

// ReadFiles fills the store from the paths. It fails if any file is broken.
func (s *Store) ReadFiles(paths []string) (*Files, error) {
	files := &Files{store: s, paths: paths, listed: map[string][]string{}}
	problems := files.load(files.scan())
	if len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	return files, nil
}

// Follow applies edits until ctx ends.
func (f *Files) Follow(ctx context.Context) { wait.UntilWithContext(ctx, f.applyEdits, pollEvery) }

func (f *Files) applyEdits(ctx context.Context) {
	states := f.scan()
	if slices.EqualFunc(states, f.seen, fileState.same) || !run.Sleep(ctx, settleFor) {
		return
	}
	states = f.settled(states, f.scan())
	if slices.EqualFunc(states, f.seen, fileState.same) {
		return
	}
	for _, problem := range f.load(states) {
		f.store.log.Warningf("Keeping the last good content of a manifest: %v", problem)
	}
}

// settled returns the later of two scans, except that a file which changed between them keeps its last loaded state.
// So a file that is being written does not delay the others.
func (f *Files) settled(earlier, later []fileState) (states []fileState) {
	// If the names differ, a rename may be half done, so nothing is loaded yet.
	if !slices.EqualFunc(earlier, later, func(a, b fileState) bool { return a.name == b.name }) {
		return f.seen
	}
	seen := byName(f.seen)
	for i, state := range later {
		last, known := seen[state.name]
		if state.same(earlier[i]) {
			states = append(states, state)
		} else if known {
			states = append(states, last)
		}
	}
	return states
}

func byName(states []fileState) map[string]fileState {
	named := make(map[string]fileState, len(states))
	for _, state := range states {
		named[state.name] = state
	}
	return named
}

func (f *Files) scan() (states []fileState) {
	for _, path := range f.paths {
		names, err := listFiles(path)
		// The path may be back in a moment, so its files count as broken rather than deleted.
		if err != nil {
			states = append(states, fileState{name: path, err: err})
			for _, name := range f.listed[path] {
				states = append(states, fileState{name: name, err: errUnlisted})
			}
			continue
		}
		f.listed[path] = names
		for _, name := range names {
			info, err := os.Stat(name)
			// A dangling link is a key that has just left a ConfigMap.
			if (err == nil && !info.IsDir()) || (err != nil && !errors.Is(err, fs.ErrNotExist)) {
				states = append(states, fileState{name, info, err})
			}
		}
	}
	return states
}

var errUnlisted = errors.New("its path cannot be read")

// listFiles returns the files that `kubectl apply -f` would read at a path, except hidden ones, which editors and ConfigMap mounts make.
func listFiles(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	var names []string
	for _, entry := range entries {
		extension := strings.ToLower(filepath.Ext(entry.Name()))
		if entry.Name()[0] != '.' && slices.Contains([]string{".yaml", ".yml", ".json"}, extension) {
			names = append(names, filepath.Join(path, entry.Name()))
		}
	}
	return names, err
}

func (s fileState) same(other fileState) bool {
	if s.name != other.name || s.info == nil || other.info == nil {
		return s.name == other.name && s.info == nil && other.info == nil
	}
	return os.SameFile(s.info, other.info) && s.info.Size() == other.info.Size() &&
		s.info.Mode() == other.info.Mode() && s.info.ModTime().Equal(other.info.ModTime())
}

// load reads the files that changed and publishes what that changes. It returns the problems that are new.
func (f *Files) load(states []fileState) (problems []error) {
	before := byName(f.seen)
	changes, content, obstacle := newObjects(), map[string]objects{}, kube.Clear
	for i := range states {
		state := &states[i]
		content[state.name] = f.content[state.name]
		if state.same(before[state.name]) {
			state.err = before[state.name].err
		} else if state.err == nil {
			var read objects
			read, state.err = readFile(*state)
			if state.err == nil {
				f.report(state.name, read)
				changes.touch(f.content[state.name])
				changes.touch(read)
				content[state.name] = read
			}
		}
		if state.err != nil {
			obstacle = kube.Unreachable
			if !state.same(before[state.name]) && !errors.Is(state.err, errUnlisted) {
				problems = append(problems, state.err)
			}
		}
	}
	for name, last := range f.content {
		_, remains := content[name]
		if !remains {
			changes.touch(last)
		}
	}
	// If two files have an object of the same name, the later file wins.
	for _, state := range states {
		changes.fill(content[state.name])
	}
	f.seen, f.content = states, content
	f.store.publish(changes)
	f.store.Health.Set("manifests", obstacle)
	return problems
}

// report warns if a file has lost all its imports and slices, or has gained imports of a platform's own kind.
func (f *Files) report(name string, read objects) {
	had := len(f.content[name].imports) + len(f.content[name].slices)
	if had > 0 && len(read.imports)+len(read.slices) == 0 {
		f.store.log.Warningf("%s now has no ServiceImport or EndpointSlice: dropping the %d that it had", name, had)
	}
	for group := range read.vendors {
		if !f.content[name].vendors[group] {
			f.store.reportVendor(name + ": " + vendorNotice(group))
		}
	}
}

func readFile(state fileState) (objects, error) {
	read := newObjects()
	if !state.info.Mode().IsRegular() {
		return read, fmt.Errorf("%s: not a regular file", state.name)
	}
	if state.info.Size() > manifest.MaxBytes {
		return read, fmt.Errorf("%s: larger than the limit of %d MiB: split it", state.name, manifest.MaxBytes>>20)
	}
	content, err := os.ReadFile(state.name)
	if err != nil {
		return read, err
	}
	return read, manifest.Parse(state.name, content, read.add)
}
