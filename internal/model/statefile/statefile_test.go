package statefile

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const writerMark = "STATEFILE_TEST_WRITE_FOREVER"

var (
	header  = Header{Format: "test", Version: 1}
	content = slices.Repeat([]string{strings.Repeat("x", 1000)}, 500)
)

// TestMain makes the test binary a process that does nothing but write, when asked to.
func TestMain(m *testing.M) {
	for end := time.Now().Add(time.Minute); os.Getenv(writerMark) != ""; {
		if Write(os.Getenv(writerMark), header, slices.Values(content)) != nil || time.Now().After(end) {
			os.Exit(1)
		}
	}
	os.Exit(m.Run())
}

func TestAKilledWriterLeavesAWholeFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := filepath.Join(dir, "state")
	if err := Write(path, header, slices.Values(content)); err != nil {
		t.Fatal(err)
	}
	files := func() int {
		entries, _ := os.ReadDir(dir)
		return len(entries)
	}
	caught := 0
	for round := range 30 {
		writer := exec.Command(os.Args[0])
		writer.Env = append(os.Environ(), writerMark+"="+path)
		if err := writer.Start(); err != nil {
			t.Fatal(err)
		}
		for end := time.Now().Add(30 * time.Second); files() == 1 && time.Now().Before(end); {
			time.Sleep(100 * time.Microsecond)
		}
		time.Sleep(time.Duration(round) * time.Millisecond)
		_ = writer.Process.Kill()
		_ = writer.Wait()
		_, items, err := Read[string](path, header)
		if err != nil || !slices.Equal(items, content) {
			t.Fatalf("round %d: %d items, %v", round, len(items), err)
		}
		caught += files() - 1
		if RemoveLeftovers(path); files() != 1 {
			t.Fatal("a temporary file is left")
		}
	}
	if caught == 0 {
		t.Error("no writer was killed in the middle of a write")
	}
}
