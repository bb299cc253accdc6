package hub

import "encoding/json"

// Rival says that a controller has seen another cluster use its ID on the hub, and has stopped.
// It is part of the handover on the controller's Lease in its own cluster, where the plugin and the commands read it too.
type Rival struct {
	// Token is new for each sighting, so that an order to take over holds for that one only.
	Token string `json:"token"`
	// IsCopy is true for a cluster with the same UID, which means that one was restored from the other's backup.
	IsCopy bool `json:"isCopy,omitempty"`
}

// HasRival reports whether a controller's handover says that another cluster has used an ID.
func HasRival(handover, clusterID string) bool {
	var read struct {
		ClusterID string `json:"clusterID"`
		Rival     *Rival `json:"rival"`
	}
	return json.Unmarshal([]byte(handover), &read) == nil && read.ClusterID == clusterID && read.Rival != nil
}
