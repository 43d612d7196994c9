package zkclient

// CheckConnect returns the error with which Connect would refuse a connect string before dialling.
func CheckConnect(connect string) error {
	_, _, err := parseConnect(connect)
	return err
}
