package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/statefile"
)

const (
	snapshotFile    = "snapshot.jsonl"
	snapshotFormat  = "clusterset-snapshot"
	snapshotVersion = 1

	// saveDelay lets one save cover a burst of changes.
	saveDelay = time.Second
	// savePause bounds the disk traffic under churn.
	savePause = 4 * time.Second
)

// savedItem is one line of a snapshot file. One field is set.
type savedItem struct {
	Import    *model.Import `json:"import,omitempty"`
	Slice     *model.Slice  `json:"slice,omitempty"`
	Namespace *namespace    `json:"namespace,omitempty"`
}

// Saver keeps a store's content on disk, for a restart during an outage.
type Saver struct {
	store  *Store
	path   string
	header statefile.Header
}

// Restore fills the store from what was saved in dir from the named source. A file that it cannot use costs one warning.
func (s *Store) Restore(dir, source string) *Saver {
	saver := &Saver{s, filepath.Join(dir, snapshotFile), statefile.Header{Format: snapshotFormat, Version: snapshotVersion, Source: source}}
	statefile.RemoveLeftovers(saver.path)
	// If the folder is missing or is not a folder, the first save reports that.
	err := saver.load()
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		s.log.Warningf("Ignoring saved state %q, which the next save replaces: %v", saver.path, err)
	}
	return saver
}

func (s *Saver) load() error {
	header, items, err := statefile.Read[savedItem](s.path, s.header)
	if err != nil {
		return err
	}
	found := newObjects()
	for i, item := range items {
		switch {
		case item.Import != nil && item.Import.Valid():
			found.imports[item.Import.Key] = item.Import
		case item.Slice != nil && item.Slice.Valid():
			found.slices[item.Slice.Key] = item.Slice
		case item.Namespace != nil:
			found.namespaces[model.Key{Name: item.Namespace.Name}] = item.Namespace
		default:
			return fmt.Errorf("it is damaged: line %d is not a valid object", i+2)
		}
	}
	store := s.store
	store.mu.Lock()
	defer store.mu.Unlock()
	if store.imports.phase == model.Live || store.slices.phase == model.Live {
		// A reload has added the state option to a running source, whose data is newer than the file's.
		return nil
	}
	store.imports.replace(found.imports, model.Saved)
	store.slices.replace(found.slices, model.Saved)
	if len(found.namespaces) > 0 {
		store.namespaces.replace(found.namespaces, model.Saved)
	}
	store.clusterID.replace(map[model.Key]*string{idKey: &header.ClusterID}, model.Saved)
	saved := header.Saved
	store.Health.Restored(saved)
	store.log.Infof("Loaded %d imports saved at %s; they answer until the API server does", len(found.imports), saved.Format(time.RFC3339))
	return nil
}

// Run saves after each change to live data, and once more when ctx ends.
func (s *Saver) Run(ctx context.Context) {
	subscription := s.store.Subscribe(Filter{}, model.Live)
	defer subscription.Close()
	report := s.store.log.Trouble(fmt.Sprintf("Cannot save state to %q; answers are not affected", s.path))
	for unsaved := false; ctx.Err() == nil; run.Sleep(ctx, savePause) {
		if !unsaved {
			_, unsaved = subscription.Next(ctx)
			if !unsaved {
				break
			}
			run.Sleep(ctx, saveDelay)
		}
		// Discard the changes that came during the delay, as this save covers them too.
		subscription.Poll()
		err := s.save()
		report(err)
		unsaved = err != nil
	}
	_, changed := subscription.Poll()
	if changed {
		report(s.save())
	}
}

func (s *Saver) save() error {
	header := s.header
	header.Saved = time.Now().UTC()
	header.ClusterID = s.store.knownClusterID()
	return statefile.Write(s.path, header, slices.Values(s.store.savedItems()))
}

func (s *Store) savedItems() []savedItem {
	s.mu.Lock()
	defer s.mu.Unlock()
	items := make([]savedItem, 0, len(s.imports.items)+len(s.slices.items)+len(s.namespaces.items))
	for key := range s.imports.items {
		service := s.service(key)
		imp, addrs := service.Import, service.Addrs()
		// The import's address has been wiped, and is being answered from the ledger. Save the address that is answered.
		if len(addrs) > len(imp.Addrs) {
			imp = new(*imp)
			imp.Addrs = addrs
		}
		items = append(items, savedItem{Import: imp})
	}
	for _, slice := range s.slices.items {
		items = append(items, savedItem{Slice: slice})
	}
	for _, namespace := range s.namespaces.items {
		items = append(items, savedItem{Namespace: namespace})
	}
	return items
}
