package config

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha1" //nolint:gosec // Kafka derives keys with it where Java has nothing better.
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Passwords among a broker's overrides are encrypted with a key that is derived from a secret in its file (KIP-226).
// Each carries its own parameters, as NAME:VALUE items separated by commas.

const (
	encoderSecret    = "password.encoder.secret"
	encoderOldSecret = "password.encoder.old.secret"

	// What is written is what Kafka writes by default.
	defaultCipher     = "AES/CBC/PKCS5Padding"
	defaultDerivation = "PBKDF2WithHmacSHA512"
	defaultKeyBits    = 128
	defaultIterations = 4096
	saltBytes         = 256

	// iterationsMax keeps a damaged znode from occupying a broker for hours.
	iterationsMax = 1 << 20
)

var (
	storedPasswords = strings.Fields(`
		sasl.jaas.config ssl.key.password ssl.keystore.certificate.chain ssl.keystore.key ssl.keystore.password
		ssl.truststore.certificates ssl.truststore.password
	`)
	derivations = map[string]func() hash.Hash{
		"PBKDF2WithHmacSHA1": sha1.New, "PBKDF2WithHmacSHA224": sha256.New224, "PBKDF2WithHmacSHA256": sha256.New,
		"PBKDF2WithHmacSHA384": sha512.New384, defaultDerivation: sha512.New,
	}
	errWrongSecret = errors.New("it was encrypted with another secret")
)

// MayStorePasswords reports whether the file can be incomplete, because ZooKeeper may hold some of its passwords.
func (b *Broker) MayStorePasswords() bool { return b.layers[fileLayer][encoderSecret] != "" }

// decryptPasswords returns a broker's overrides with the passwords in the clear, and without those that cannot be read.
func (b *Broker) decryptPasswords(overrides map[string]string) (map[string]string, error) {
	file, opened := b.layers[fileLayer], maps.Clone(overrides)
	var faults []error
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		if !namesAny(name, storedPasswords) {
			continue
		}
		password, err := decryptPassword(overrides[name], file[encoderSecret])
		if errors.Is(err, errWrongSecret) {
			password, err = decryptPassword(overrides[name], file[encoderOldSecret])
		}
		if err != nil {
			err = fmt.Errorf("%s cannot be decrypted: %w; give %s the value that it was stored with, or store it again", name, err, encoderSecret)
		} else {
			opened[name], err = providersOf(file).resolve(name, password)
		}
		if err != nil {
			delete(opened, name)
			faults = append(faults, err)
		}
	}
	return opened, errors.Join(faults...)
}

// EncryptPasswords returns the wanted overrides of this broker as they are to be stored: new passwords encrypted, and
// those under the old secret encrypted anew. Where there is no file, the secret comes among the wanted entries, as with
// Kafka's tool, and is not stored.
func (b *Broker) EncryptPasswords(stored, wanted map[string]string) (map[string]string, error) {
	file, sealed := b.layers[fileLayer], maps.Clone(wanted)
	secret, given := wanted[encoderSecret]
	if given && !b.hasFile() {
		delete(sealed, encoderSecret)
	} else {
		secret = file[encoderSecret]
	}
	for name, value := range wanted {
		var err error
		switch {
		case !namesAny(name, storedPasswords):
			continue
		case value == stored[name]:
			if value, err = decryptPassword(value, file[encoderOldSecret]); err != nil || secret == "" || secret == file[encoderOldSecret] {
				continue
			}
		case secret == "":
			return nil, fmt.Errorf("%s is stored encrypted; name one broker whose file has %s, and with --zookeeper add that setting beside it", name, encoderSecret)
		}
		if sealed[name], err = encryptPassword(value, secret); err != nil {
			return nil, err
		}
	}
	return sealed, nil
}

// javaLength counts as Java's strings do.
func javaLength(text string) int { return len(utf16.Encode([]rune(text))) }

func encryptPassword(password, secret string) (string, error) {
	salt, vector := make([]byte, saltBytes), make([]byte, aes.BlockSize)
	rand.Read(salt)
	rand.Read(vector)
	block, err := deriveCipher(defaultDerivation, secret, salt, defaultIterations, defaultKeyBits)
	if err != nil {
		return "", err
	}
	padding := aes.BlockSize - len(password)%aes.BlockSize
	content := append([]byte(password), bytes.Repeat([]byte{byte(padding)}, padding)...)
	cipher.NewCBCEncrypter(block, vector).CryptBlocks(content, content)
	text := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("encryptedPassword:%s,keyLength:%d,cipherAlgorithm:%s,initializationVector:%s,keyFactoryAlgorithm:%s,salt:%s,iterations:%d,passwordLength:%d",
		text(content), defaultKeyBits, defaultCipher, text(vector), defaultDerivation, text(salt), defaultIterations, javaLength(password)), nil
}

func decryptPassword(stored, secret string) (string, error) {
	fields := map[string]string{}
	for _, item := range SplitList(stored) {
		name, value, _ := strings.Cut(item, ":")
		fields[name] = value
	}
	content, contentErr := base64.StdEncoding.DecodeString(fields["encryptedPassword"])
	vector, vectorErr := base64.StdEncoding.DecodeString(fields["initializationVector"])
	salt, saltErr := base64.StdEncoding.DecodeString(fields["salt"])
	keyBits, bitsErr := strconv.ParseUint(fields["keyLength"], 10, 9)
	iterations, iterationsErr := strconv.Atoi(fields["iterations"])
	length, lengthErr := strconv.Atoi(fields["passwordLength"])
	if errors.Join(contentErr, vectorErr, saltErr, bitsErr, iterationsErr, lengthErr) != nil || len(content) == 0 || iterations > iterationsMax {
		return "", errors.New("it is not in Kafka's encrypted form")
	}
	if secret == "" {
		return "", errWrongSecret
	}
	block, err := deriveCipher(fields["keyFactoryAlgorithm"], secret, salt, iterations, int(keyBits))
	if err == nil {
		content, err = decipher(fields["cipherAlgorithm"], block, vector, content)
	}
	if err == nil && (!utf8.Valid(content) || javaLength(string(content)) != length) {
		err = errWrongSecret
	}
	return string(content), err
}

func deriveCipher(derivation, secret string, salt []byte, iterations, keyBits int) (cipher.Block, error) {
	digest := derivations[derivation]
	if digest == nil {
		return nil, fmt.Errorf("its key is derived by %.40q, and Klamm knows only PBKDF2", derivation)
	}
	key, err := pbkdf2.Key(digest, secret, salt, iterations, keyBits/8)
	if err != nil {
		return nil, err
	}
	return aes.NewCipher(key)
}

func decipher(algorithm string, block cipher.Block, vector, content []byte) ([]byte, error) {
	switch {
	case strings.HasPrefix(algorithm, "AES/GCM/"):
		sealed, err := cipher.NewGCMWithNonceSize(block, len(vector))
		if err != nil {
			return nil, err
		}
		if content, err = sealed.Open(nil, vector, content, nil); err != nil {
			return nil, errWrongSecret
		}
		return content, nil
	case strings.EqualFold(algorithm, defaultCipher) && len(vector) == aes.BlockSize && len(content)%aes.BlockSize == 0:
		cipher.NewCBCDecrypter(block, vector).CryptBlocks(content, content)
		padding := content[len(content)-1]
		content, padded := bytes.CutSuffix(content, bytes.Repeat([]byte{padding}, int(padding)))
		if !padded || padding == 0 {
			return nil, errWrongSecret
		}
		return content, nil
	}
	return nil, fmt.Errorf("it is encrypted by %.40q, and Klamm knows only %s and AES/GCM/NoPadding", algorithm, defaultCipher)
}
