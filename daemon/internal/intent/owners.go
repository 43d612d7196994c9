package intent

// OwnerChange is an entry of AlterOwners. An empty owner is none.
type OwnerChange struct {
	Object string `json:"object"`
	From   string `json:"from"`
	To     string `json:"to"`
}

// TopicObject names a topic among the objects that have owners. It goes by id, so a new topic never inherits the owner of an old one.
func TopicObject(id string) string { return "topic:" + id }
