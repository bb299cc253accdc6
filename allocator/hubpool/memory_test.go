package hubpool

import (
	"os"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/hub/ledger"
)

func TestVersion1Memory(t *testing.T) {
	t.Parallel()
	stored, err := os.ReadFile("testdata/memory-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	var memory memory
	memory.Load(string(stored), false)
	if saved, _ := memory.Save(); saved != strings.TrimSpace(string(stored)) {
		t.Errorf("it is saved as %s", saved)
	}
	for claim, survives := range map[*ledger.Claim]bool{
		{UID: "7d1c", Version: "412"}: true,
		{UID: "7d1c", Version: "900"}: true,
		{UID: "7d1c", Version: "97"}:  false,
		{UID: "anew", Version: "900"}: false,
		nil:                           false,
	} {
		if memory.read().Newest.survivesIn(claim) != survives {
			t.Errorf("%+v: want %t", claim, survives)
		}
	}
}
