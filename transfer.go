package clusterset

import (
	"errors"
	"strings"
	"time"

	"github.com/clusterset/clusterset/cache"
	"github.com/clusterset/clusterset/internal/model"

	"github.com/coredns/coredns/plugin/transfer"
	"github.com/miekg/dns"
)

// transferPatience is how long a transfer waits for its reader. It frees the goroutine if the reader has gone without draining the channel.
const transferPatience = time.Minute

// Transfer implements transfer.Transferer, from one snapshot.
func (h *handler) Transfer(zone string, serial uint32) (<-chan []dns.RR, error) {
	snapshot := h.view.Load()
	name, ours := h.responder.Find(snapshot, zone)
	// We cannot transfer a reverse zone in which other plugins answer too, because we have only some of its records.
	if !ours || !strings.EqualFold(name.Zone.Name, zone) || (name.Zone.Reverse && h.next != nil) {
		return nil, transfer.ErrNotAuthoritative
	}
	// A secondary would treat the records that we do not know yet as deleted.
	if snapshot.Phase != model.Live {
		return nil, errors.New("clusterset: not synced")
	}
	snapshot = h.settled(snapshot)
	current := serial != 0 && serial >= snapshot.Serial
	batches := make(chan []dns.RR, 1)
	go func() {
		defer close(batches)
		patience := time.NewTimer(transferPatience)
		defer patience.Stop()
		for records := range h.responder.Transfer(snapshot, name.Zone) {
			if current {
				// A secondary that is up to date gets only the SOA, which is the first record.
				batches <- records[:1]
				return
			}
			select {
			case batches <- records:
				patience.Reset(transferPatience)
			case <-patience.C:
				return
			}
		}
	}()
	return batches, nil
}

// settled returns a snapshot whose serial no later change can share. The serial counts
// seconds, and a secondary that copied the zone in mid-second would never hear of the rest of it.
func (h *handler) settled(snapshot *cache.Snapshot) *cache.Snapshot {
	time.Sleep(min(time.Until(time.Unix(int64(snapshot.Serial)+1, 0)), time.Second))
	now := time.Now().Unix()
	settled := *h.view.Load()
	// The zone has changed in this second too. Understating the serial makes the secondary come back for the rest.
	if int64(settled.Serial) >= now {
		settled.Serial--
	}
	return &settled
}
