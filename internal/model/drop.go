package model

import "fmt"

// DropReason is the kind of part that was left out. It is a metric label.
type DropReason string

// These are the reasons, which docs/answers.md explains.
const (
	DropAddress     DropReason = "address"
	DropPort        DropReason = "port"
	DropAddressType DropReason = "address_type"
	DropName        DropReason = "name"
	DropType        DropReason = "type"
	DropLimit       DropReason = "limit"
	DropField       DropReason = "field"
)

// DropReasons lists every reason.
var DropReasons = [...]DropReason{DropAddress, DropPort, DropAddressType, DropName, DropType, DropLimit, DropField}

// Drop records the unusable parts of one kind in one object.
type Drop struct {
	Reason DropReason `json:"reason"`
	// Detail describes the first such part.
	Detail string `json:"detail"`
	Count  int    `json:"count"`
}

func (d Drop) String() string {
	if d.Count > 1 {
		return fmt.Sprintf("%s (and %d more of the kind)", d.Detail, d.Count-1)
	}
	return d.Detail
}

// AddDrop counts one more unusable part. One Drop per reason keeps a thousand bad addresses to one log line.
func AddDrop(drops []Drop, reason DropReason, detail string) []Drop {
	for i := range drops {
		if drops[i].Reason == reason {
			drops[i].Count++
			return drops
		}
	}
	return append(drops, Drop{reason, detail, 1})
}

// Quote makes a user's text short and safe enough for a message.
func Quote(text string) string { return fmt.Sprintf("%.80q", text) }
