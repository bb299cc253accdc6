package hub

import "encoding/json"

// Rival says that a controller has seen another cluster use its ID on the hub, and has stopped.
// It is part of the cluster state, where the plugin and the commands read it too.
type Rival struct {
	// Token is new each time that a rival is seen, so that an order to take over holds for that time only.
	Token string `json:"token"`
	// IsCopy is true for a cluster with the same UID, which means that one was restored from the other's backup.
	IsCopy bool `json:"isCopy,omitempty"`
}

// HasRival reports whether the text of a cluster state says that another cluster has used an ID.
func HasRival(handover, clusterID string) bool {
	var read struct {
		ClusterID string `json:"clusterID"`
		Rival     *Rival `json:"rival"`
	}
	return json.Unmarshal([]byte(handover), &read) == nil && read.ClusterID == clusterID && read.Rival != nil
}
