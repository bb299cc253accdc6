package model

import (
	"encoding/json"
	"maps"
	"testing"
)

func TestMembersListEachWordOfAStateWithTheWorstLast(t *testing.T) {
	t.Parallel()
	members := Members{"east": MemberDisconnected, "west": MemberDrained | MemberSilent | MemberUnreachable}
	const text = "east=disconnected,west=drained,west=silent,west=unreachable"
	if members.String() != text || !maps.Equal(ParseMembers(text+",north=dozing"), members) {
		t.Errorf("wrote %q, and read %v", members, ParseMembers(text))
	}
	const asJSON = `{"east":"disconnected","west":"drained,silent,unreachable"}`
	encoded, _ := json.Marshal(members)
	var decoded Members
	if err := json.Unmarshal([]byte(asJSON), &decoded); err != nil || string(encoded) != asJSON || !maps.Equal(decoded, members) {
		t.Errorf("encoded %s, and decoded %v, %v", encoded, decoded, err)
	}
}
