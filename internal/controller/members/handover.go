package members

import (
	"encoding/json"

	"github.com/clusterset/clusterset/internal/hub/credential"
)

const handoverFormat = 1

// Handover is what the controller's leader keeps on its Lease in its own cluster. With it the next leader, even
// without the hub, neither revives a dead member nor ends a drain. The commands read it to say what the controller sees.
type Handover struct {
	Format    int               `json:"format"`
	ClusterID string            `json:"clusterID"`
	Fault     credential.Fault  `json:"fault,omitempty"`
	Members   map[string]Record `json:"members"`
}

// ReadHandover returns a zero Handover for a text that it cannot read.
func ReadHandover(text string) Handover {
	var read Handover
	if json.Unmarshal([]byte(text), &read) != nil || read.Format != handoverFormat {
		return Handover{}
	}
	return read
}

// Save implements reconcile.Handover.
func (h *Heartbeat) Save() string {
	encoded, _ := json.Marshal(Handover{handoverFormat, h.view.self, h.State().Fault, h.view.Roster.Records()}) // it has only plain values
	return string(encoded)
}

// Load implements reconcile.Handover.
func (h *Heartbeat) Load(saved string) {
	records := ReadHandover(saved).Members
	if records == nil {
		return
	}
	v := h.view
	v.Roster.adopt(records)
	// The leader may have seen a member depart while this replica could not, or the other way round.
	for member := range v.Roster.Records() {
		_, known := records[member]
		if v.LeaseOf(member).Departure() != 0 || (!known && !v.knows(member) && member != v.self) {
			v.Roster.forget(member)
		}
	}
}

// forgetStrangers keeps the handover from outliving a membership: it drops whoever no import has, and no hub of ours knows.
func (h *Heartbeat) forgetStrangers() {
	v := h.view
	records := v.Roster.Records()
	for member, record := range records {
		lost := v.Err() == nil && record.Silent && !record.Drain.Drained && !v.knows(member)
		gone := lost || v.ShutOut() || v.LeaseOf(member).Departure() != 0
		if member != v.self && gone && !h.self.Imports(member) {
			v.Roster.forget(member)
		}
	}
	if v.ShutOut() && len(records) == 1 && records[v.self].Drain.Stamp != 0 {
		v.Roster.forget(v.self)
	}
}

func (v *View) knows(member string) bool {
	return v.LeaseOf(member) != nil || v.markOf(member) != nil || len(v.OfMember(member)) > 0
}
