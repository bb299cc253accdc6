package ledger

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/statefile"
)

const fileName = "ledger.jsonl"

var fileHeader = statefile.Header{Format: "clusterset-ledger", Version: 1}

// File is the ledger of a plugin that reads manifests.
type File struct {
	// Writer is held by the one allocator that may call Store.
	Writer run.Turn

	claims atomic.Pointer[map[netip.Addr]Claim]
	// path is "" for a ledger that is kept only in memory.
	path         string
	lock         io.Closer
	lockedFolder fs.FileInfo
}

// Claims returns the claims as last stored, which must not be changed, or nil if none ever were.
func (f *File) Claims() map[netip.Addr]Claim {
	claims := f.claims.Load()
	if claims != nil {
		return *claims
	}
	return nil
}

// OpenFile reads the ledger in dir and becomes its one writer. With no dir, the ledger lives in memory.
func OpenFile(dir string) (*File, error) {
	if dir == "" {
		return &File{Writer: run.NewTurn()}, nil
	}
	file := &File{Writer: run.NewTurn(), path: filepath.Join(dir, fileName)}
	if err := file.holdFolder(); err != nil {
		return nil, err
	}
	err := file.load()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		file.Close()
		return nil, fmt.Errorf("refusing ledger %q: %w; restore it, or remove it to assign every address afresh", file.path, err)
	}
	statefile.RemoveLeftovers(file.path)
	return file, nil
}

// holdFolder locks the ledger's folder, unless it has done so. One that was deleted and made again is another folder.
func (f *File) holdFolder() error {
	dir := filepath.Dir(f.path)
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return fmt.Errorf("cannot keep the ledger: %w", err)
	}
	folder, err := os.Stat(dir)
	if err != nil || os.SameFile(folder, f.lockedFolder) {
		return err
	}
	lock, err := lockFolder(dir)
	if err != nil {
		return fmt.Errorf("cannot lock state folder %q; if another CoreDNS uses it, give each its own: %w", dir, err)
	}
	f.Close()
	f.lock = lock
	f.lockedFolder = folder
	return nil
}

func (f *File) load() error {
	_, claims, err := statefile.Read[Claim](f.path, fileHeader)
	if err != nil {
		return err
	}
	loaded := make(map[netip.Addr]Claim, len(claims))
	for i, claim := range claims {
		_, repeated := loaded[claim.Addr]
		if repeated || model.CheckAddr(claim.Addr) != nil || (claim.State != Held && claim.State != Quarantined) {
			return fmt.Errorf("it is damaged: line %d is not a valid claim", i+2)
		}
		loaded[claim.Addr] = claim
	}
	f.claims.Store(&loaded)
	return nil
}

// Store replaces the claims. If it fails, the old ones stay.
func (f *File) Store(claims map[netip.Addr]Claim) error {
	if f.path != "" && !maps.Equal(claims, f.Claims()) {
		if err := f.holdFolder(); err != nil {
			return err
		}
		header := fileHeader
		header.Saved = time.Now().UTC()
		ordered := slices.SortedFunc(maps.Values(claims), func(a, b Claim) int { return a.Addr.Compare(b.Addr) })
		if err := statefile.Write(f.path, header, slices.Values(ordered)); err != nil {
			return err
		}
	}
	f.claims.Store(&claims)
	return nil
}

// Close lets another process have the ledger.
func (f *File) Close() {
	if f.lock != nil {
		// Nothing was written through the lock's file, so an error loses nothing.
		_ = f.lock.Close()
	}
}
