# The public data sets of ck.datasets. They belong to their authors; a licence is that of the
# repository which holds the copy.
#
# folder  where the set is under CYTOKIT_DATA
# files   what can be downloaded; `row` is the file's row of the sample sheet
# sheet   the name of that sample sheet
# panel   channel: [marker, role]
# table   a table converted from the source: from `files` after their download, else only in a local copy
# converted     the last of several files that are made from `files` after their download
# labels  the names of the source's label numbers, from 1
# gates   a table of the authors' label for each event of the sheet's files
# markers a panel that comes with the set
# samples a table with a row per sample, to put beside the cells of `table`
# channels      the channels of `files` that `table` keeps, and their names there
# embedding     the columns of `table` that hold the authors' t-SNE
# combinations  the columns of `table`, 0 or 1, that name what each row counts

bodenmiller_bcrxl:
  about: Mass cytometry of blood cells from 8 donors, with and without B-cell receptor cross-linking
  scale: raw; cofactor 5
  citation: Bodenmiller et al. 2012, Nature Biotechnology 30:858
  licence: none stated for the files; the panel follows CATALYST (GPL-2.0-or-later)
  source: github.com/ChristofSeiler/Ascona_Talk
  folder: data/bodenmiller_bcrxl
  sheet: samples.csv
  panel:
    CD3(110:114)Dd: [CD3, type]
    CD45(In115)Dd: [CD45, type]
    pNFkB(Nd142)Dd: [pNFkB, state]
    pp38(Nd144)Dd: [pp38, state]
    CD4(Nd145)Dd: [CD4, type]
    CD20(Sm147)Dd: [CD20, type]
    CD33(Nd148)Dd: [CD33, type]
    pStat5(Nd150)Dd: [pStat5, state]
    CD123(Eu151)Dd: [CD123, type]
    pAkt(Sm152)Dd: [pAkt, state]
    pStat1(Eu153)Dd: [pStat1, state]
    pSHP2(Sm154)Dd: [pSHP2, state]
    pZap70(Gd156)Dd: [pZap70, state]
    pStat3(Gd158)Dd: [pStat3, state]
    CD14(Gd160)Dd: [CD14, type]
    pSlp76(Dy164)Dd: [pSlp76, state]
    pBtk(Er166)Dd: [pBtk, state]
    pPlcg2(Er167)Dd: [pPlcg2, state]
    pErk(Er168)Dd: [pErk, state]
    pLat(Er170)Dd: [pLat, state]
    IgM(Yb171)Dd: [IgM, type]
    pS6(Yb172)Dd: [pS6, state]
    HLA-DR(Yb174)Dd: [HLA-DR, type]
    CD7(Yb176)Dd: [CD7, type]
  files:
    fcs/PBMC8_30min_patient1_BCR-XL.fcs:
      url: https://raw.githubusercontent.com/ChristofSeiler/Ascona_Talk/0797742e2ff6939aad12ea2a9b91b2d5fd8a34f1/PBMC8_30min_patient1_BCR-XL.fcs
      sha256: d2a70d9d63eb4c99248e14ff508518bc554a065a6fbde59be522a7fabf6a635f
      row: {patient: P1, condition: BCRXL, sample: P1_BCRXL}
    fcs/PBMC8_30min_patient1_Reference.fcs:
      url: https://raw.githubusercontent.com/ChristofSeiler/Ascona_Talk/0797742e2ff6939aad12ea2a9b91b2d5fd8a34f1/PBMC8_30min_patient1_Reference.fcs
      sha256: 85d34c5727985348a4058b842e76677c7e2457ad3576e29a5c044edc0d21da1a
      row: {patient: P1, condition: Ref, sample: P1_Ref}
    fcs/PBMC8_30min_patient2_BCR-XL.fcs:
      url: https://raw.githubusercontent.com/ChristofSeiler/Ascona_Talk/0797742e2ff6939aad12ea2a9b91b2d5fd8a34f1/PBMC8_30min_patient2_BCR-XL.fcs
      sha256: e4e08652785ade6d86cb0d22510586307b0d5f96bca360306d05ba401afb0dc8
      row: {patient: P2, condition: BCRXL, sample: P2_BCRXL}
    fcs/PBMC8_30min_patient2_Reference.fcs:
      url: https://raw.githubusercontent.com/ChristofSeiler/Ascona_Talk/0797742e2ff6939aad12ea2a9b91b2d5fd8a34f1/PBMC8_30min_patient2_Reference.fcs
      sha256: 674f80ae53933a4086f89a63e98d18e0a0e591655feab7e48cee03c0767a989d
      row: {patient: P2, condition: Ref, sample: P2_Ref}
    fcs/PBMC8_30min_patient3_BCR-XL.fcs:
      url: https://raw.githubusercontent.com/ChristofSeiler/Ascona_Talk/0797742e2ff6939aad12ea2a9b91b2d5fd8a34f1/PBMC8_30min_patient3_BCR-XL.fcs
      sha256: f8a0e1e545ceeef9dff541d577eb7bc477a5072be32a8753b37fd1888425e86f
      row: {patient: P3, condition: BCRXL, sample: P3_BCRXL}
    fcs/PBMC8_30min_patient3_Reference.fcs:
      url: https://raw.githubusercontent.com/ChristofSeiler/Ascona_Talk/0797742e2ff6939aad12ea2a9b91b2d5fd8a34f1/PBMC8_30min_patient3_Reference.fcs
      sha256: 2d1d872286cb6ef0a569b2f2a1a8f09150d7e5489587d1f6571dce9b9cae8f36
      row: {patient: P3, condition: Ref, sample: P3_Ref}
    fcs/PBMC8_30min_patient4_BCR-XL.fcs:
      url: https://raw.githubusercontent.com/ChristofSeiler/Ascona_Talk/0797742e2ff6939aad12ea2a9b91b2d5fd8a34f1/PBMC8_30min_patient4_BCR-XL.fcs
      sha256: b3639a6e3af65ab4bf916e053dc28b26a7bc61a9dc640b4365e638a3cc7961fd
      row: {patient: P4, condition: BCRXL, sample: P4_BCRXL}
    fcs/PBMC8_30min_patient4_Reference.fcs:
      url: https://raw.githubusercontent.com/ChristofSeiler/Ascona_Talk/0797742e2ff6939aad12ea2a9b91b2d5fd8a34f1/PBMC8_30min_patient4_Reference.fcs
      sha256: fe779d8d6955efdddbe765fd8583ab1827060f27cd7bf998d4cea04187c178ca
      row: {patient: P4, condition: Ref, sample: P4_Ref}
    fcs/PBMC8_30min_patient5_BCR-XL.fcs:
      url: https://raw.githubusercontent.com/ChristofSeiler/Ascona_Talk/0797742e2ff6939aad12ea2a9b91b2d5fd8a34f1/PBMC8_30min_patient5_BCR-XL.fcs
      sha256: a5cf70f206d8d33e10b1acc177258a8cec70b5b891c6d777594a010e1d5f4018
      row: {patient: P5, condition: BCRXL, sample: P5_BCRXL}
    fcs/PBMC8_30min_patient5_Reference.fcs:
      url: https://raw.githubusercontent.com/ChristofSeiler/Ascona_Talk/0797742e2ff6939aad12ea2a9b91b2d5fd8a34f1/PBMC8_30min_patient5_Reference.fcs
      sha256: 2d192bce83b1bc81efce7555577cd6f9a4e511ab66fa15e4a33a7512aa6745a3
      row: {patient: P5, condition: Ref, sample: P5_Ref}
    fcs/PBMC8_30min_patient6_BCR-XL.fcs:
      url: https://raw.githubusercontent.com/ChristofSeiler/Ascona_Talk/0797742e2ff6939aad12ea2a9b91b2d5fd8a34f1/PBMC8_30min_patient6_BCR-XL.fcs
      sha256: 72ad9bca2985ea5582fd3759ec8a0db9b191f17264e5dd0979b040dfd74d2b42
      row: {patient: P6, condition: BCRXL, sample: P6_BCRXL}
    fcs/PBMC8_30min_patient6_Reference.fcs:
      url: https://raw.githubusercontent.com/ChristofSeiler/Ascona_Talk/0797742e2ff6939aad12ea2a9b91b2d5fd8a34f1/PBMC8_30min_patient6_Reference.fcs
      sha256: d067e6aab26de461aeb61d977882520cb885c70bf7afac5cc053b77f70bf0041
      row: {patient: P6, condition: Ref, sample: P6_Ref}
    fcs/PBMC8_30min_patient7_BCR-XL.fcs:
      url: https://raw.githubusercontent.com/ChristofSeiler/Ascona_Talk/0797742e2ff6939aad12ea2a9b91b2d5fd8a34f1/PBMC8_30min_patient7_BCR-XL.fcs
      sha256: 776f0a2da5b17223b7c9434c7c3251692908146cf3bc692ded63e53233459197
      row: {patient: P7, condition: BCRXL, sample: P7_BCRXL}
    fcs/PBMC8_30min_patient7_Reference.fcs:
      url: https://raw.githubusercontent.com/ChristofSeiler/Ascona_Talk/0797742e2ff6939aad12ea2a9b91b2d5fd8a34f1/PBMC8_30min_patient7_Reference.fcs
      sha256: 8205e04c859d9ef4275e6dbbec491604137ef974d3511be4be3d5e68fdd56747
      row: {patient: P7, condition: Ref, sample: P7_Ref}
    fcs/PBMC8_30min_patient8_BCR-XL.fcs:
      url: https://raw.githubusercontent.com/ChristofSeiler/Ascona_Talk/0797742e2ff6939aad12ea2a9b91b2d5fd8a34f1/PBMC8_30min_patient8_BCR-XL.fcs
      sha256: 84084143698dc6ba7bf412a854875740a4bfdb6744b36a8e5192de1ba1e40baa
      row: {patient: P8, condition: BCRXL, sample: P8_BCRXL}
    fcs/PBMC8_30min_patient8_Reference.fcs:
      url: https://raw.githubusercontent.com/ChristofSeiler/Ascona_Talk/0797742e2ff6939aad12ea2a9b91b2d5fd8a34f1/PBMC8_30min_patient8_Reference.fcs
      sha256: 9116552e3983495678b29d61e6e56e8d8b2a9c9b812e0a88448c5c02e9220d8d
      row: {patient: P8, condition: Ref, sample: P8_Ref}

krieg_pd1:
  about: 'Mass cytometry of myeloid cells before anti-PD-1 therapy: 30 donors in 2 batches'
  scale: raw; cofactor 5
  citation: Krieg et al. 2018, Nature Medicine 24:144
  licence: MIT
  source: github.com/casanova-lab/iMUBAC
  folder: data/krieg_pd1
  sheet: samples.csv
  panel:
    Bi209Di: [CD11b, marker]
    Dy162Di: [CD11c, marker]
    Dy163Di: [CD7, marker]
    Er166Di: [CD209, marker]
    Er167Di: [CD38, marker]
    Eu151Di: [CD123, marker]
    Eu153Di: [CD62L, marker]
    Gd152Di: [CD66b, marker]
    Gd154Di: [ICAM1, marker]
    Gd155Di: [CD1c, marker]
    Gd156Di: [CD86, marker]
    Gd160Di: [CD14, marker]
    Ho165Di: [CD16, marker]
    Lu175Di: [PDL1, marker]
    Nd142Di: [CD19, marker]
    Nd146Di: [CD64, marker]
    Sm147Di: [CD303, marker]
    Sm148Di: [CD34, marker]
    Sm149Di: [CD141, marker]
    Sm150Di: [CD61, marker]
    Tm169Di: [CD33, marker]
    Y89Di: [CD45, marker]
    Yb170Di: [CD3, marker]
    Yb173Di: [CD56, marker]
    Yb174Di: [HLADR, marker]
  files:
    fcs/Data23_Panel3_base_HD1.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data23_Panel3_base_HD1.fcs
      sha256: 41ea082d0f91f4b291740380c1f9580fea78e3083236a04bfbbdc2b428f24114
      row: {sample: HD1, condition: HD, batch: Data23}
    fcs/Data23_Panel3_base_HD2.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data23_Panel3_base_HD2.fcs
      sha256: c0aef152f81a761cfce9f92cd94181e57ba6e90ad252efc1b79c7a6623d4c405
      row: {sample: HD2, condition: HD, batch: Data23}
    fcs/Data23_Panel3_base_HD3.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data23_Panel3_base_HD3.fcs
      sha256: cfdfe0ba1244dbb57526aa6fee7f352bc73ca4810542c5e76060f25bcda16583
      row: {sample: HD3, condition: HD, batch: Data23}
    fcs/Data23_Panel3_base_HD4.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data23_Panel3_base_HD4.fcs
      sha256: 7d86fc0f3fb1e6a51a23364d882c7a5f35d599d4c4add938d6caa7856d77ebc5
      row: {sample: HD4, condition: HD, batch: Data23}
    fcs/Data23_Panel3_base_HD5.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data23_Panel3_base_HD5.fcs
      sha256: 6dec9900810e1d797a0b3cb0aa7ace9dd93bbc83c5b32bc0fed7fd8ac0605806
      row: {sample: HD5, condition: HD, batch: Data23}
    fcs/Data23_Panel3_base_NR1.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data23_Panel3_base_NR1.fcs
      sha256: 3ac5e2afe76bf7a24e78d1701c4e0cfb89edbf4f76798485805c6f53f039e35e
      row: {sample: NR1, condition: NR, batch: Data23}
    fcs/Data23_Panel3_base_NR2.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data23_Panel3_base_NR2.fcs
      sha256: 6502a0628ee0d112700b4b4b2fce99886fbc177074bf2fe477e674961f0ea343
      row: {sample: NR2, condition: NR, batch: Data23}
    fcs/Data23_Panel3_base_NR3.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data23_Panel3_base_NR3.fcs
      sha256: 48c72bc6bb6645bbe27660e33227d474387bc14d11f22420a383f4cfc9d9a73c
      row: {sample: NR3, condition: NR, batch: Data23}
    fcs/Data23_Panel3_base_NR4.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data23_Panel3_base_NR4.fcs
      sha256: 85f6a474f947fce8b0fb51ddd60d95ef4a351e5bd66854433354e74197844c66
      row: {sample: NR4, condition: NR, batch: Data23}
    fcs/Data23_Panel3_base_NR5.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data23_Panel3_base_NR5.fcs
      sha256: b973251c9c8bcb1ec244d2e91cea28649b8e45b338f36e8017d7063991c71819
      row: {sample: NR5, condition: NR, batch: Data23}
    fcs/Data23_Panel3_base_R1.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data23_Panel3_base_R1.fcs
      sha256: 0f3f835ea4ed4880e021ca1948aff74a966ab68d9a421f6e38ebef0790793194
      row: {sample: R1, condition: R, batch: Data23}
    fcs/Data23_Panel3_base_R2.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data23_Panel3_base_R2.fcs
      sha256: 2409ad4a58a6ad4c7def7969574046d9f98075784b4f470a1d3f1e4e2afa2d6f
      row: {sample: R2, condition: R, batch: Data23}
    fcs/Data23_Panel3_base_R3.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data23_Panel3_base_R3.fcs
      sha256: 7897d0e18c9f2752642ad45f0d6235f4103a8a1e00e54453211236a527e6d876
      row: {sample: R3, condition: R, batch: Data23}
    fcs/Data23_Panel3_base_R4.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data23_Panel3_base_R4.fcs
      sha256: 5d70d9c0812c90379826ca5570d2cac4b47b472d8cc2c1bf0fe1f2f07890f1db
      row: {sample: R4, condition: R, batch: Data23}
    fcs/Data23_Panel3_base_R5.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data23_Panel3_base_R5.fcs
      sha256: f724f65c6a6e154c3602fda912ecc06a97da721ec296a0109efacd45691cc894
      row: {sample: R5, condition: R, batch: Data23}
    fcs/Data29_Panel3_base_HD10.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data29_Panel3_base_HD10.fcs
      sha256: e6e7564258fead0e1f87b2ff220bce96fa60a9190524195584f0fb5432121e9d
      row: {sample: HD10, condition: HD, batch: Data29}
    fcs/Data29_Panel3_base_HD6.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data29_Panel3_base_HD6.fcs
      sha256: 3261c7778e159db1a1820924b9da487fb53204cc7e84abd9533df3091835369d
      row: {sample: HD6, condition: HD, batch: Data29}
    fcs/Data29_Panel3_base_HD7.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data29_Panel3_base_HD7.fcs
      sha256: 597d52c69677af8e7d88f47a90ac244756a923e36e4b59d039bb63901ddd5d34
      row: {sample: HD7, condition: HD, batch: Data29}
    fcs/Data29_Panel3_base_HD8.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data29_Panel3_base_HD8.fcs
      sha256: 75846207dc06914d9a113a7d46bb5f2d5b0b8f0124057a93a8c935b3a1be4796
      row: {sample: HD8, condition: HD, batch: Data29}
    fcs/Data29_Panel3_base_HD9.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data29_Panel3_base_HD9.fcs
      sha256: c2a890ccbbb98066963d96ac7469aafb55ae255b341b13d637bd21da86e87873
      row: {sample: HD9, condition: HD, batch: Data29}
    fcs/Data29_Panel3_base_NR6.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data29_Panel3_base_NR6.fcs
      sha256: 9a8327b32e5cfee57806447e7e6e99d93f8410d5cf573d5b3b2ea4a3c8cb4f9e
      row: {sample: NR6, condition: NR, batch: Data29}
    fcs/Data29_Panel3_base_NR7.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data29_Panel3_base_NR7.fcs
      sha256: c000bbfc29717ad9563d986c3cb070f4d469bc306593393e95c88cbf637e7439
      row: {sample: NR7, condition: NR, batch: Data29}
    fcs/Data29_Panel3_base_NR8.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data29_Panel3_base_NR8.fcs
      sha256: 69ba58797b03965d8b0db8bd0e8083f7d203c8eb3a6db1f6e0a31578937c9139
      row: {sample: NR8, condition: NR, batch: Data29}
    fcs/Data29_Panel3_base_NR9.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data29_Panel3_base_NR9.fcs
      sha256: f79a8bbf98d16a4d5d76499699d71b890b0b487e55ac04105dc18f873fdad03d
      row: {sample: NR9, condition: NR, batch: Data29}
    fcs/Data29_Panel3_base_R10.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data29_Panel3_base_R10.fcs
      sha256: 8c4aac39f4f67dfe4d4653481753234e6795c865eb61583584889683c08d76e7
      row: {sample: R10, condition: R, batch: Data29}
    fcs/Data29_Panel3_base_R11.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data29_Panel3_base_R11.fcs
      sha256: 091a34c1039d8ee70fa33be57df4a0ed043b985c7ce117dc47014155e044f0f4
      row: {sample: R11, condition: R, batch: Data29}
    fcs/Data29_Panel3_base_R6.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data29_Panel3_base_R6.fcs
      sha256: e89d7dd76f078872f102d910c49641dcc5da5106ead88e631f2650892534659c
      row: {sample: R6, condition: R, batch: Data29}
    fcs/Data29_Panel3_base_R7.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data29_Panel3_base_R7.fcs
      sha256: c5400ce040293d2051b81fa68430dcc80924ade2bc03c1ac6d883e2129580e12
      row: {sample: R7, condition: R, batch: Data29}
    fcs/Data29_Panel3_base_R8.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data29_Panel3_base_R8.fcs
      sha256: e920b50424dc88b395760b704afa3cda5050eee91ea4c42e41fdb24a0a84dd9f
      row: {sample: R8, condition: R, batch: Data29}
    fcs/Data29_Panel3_base_R9.fcs:
      url: https://raw.githubusercontent.com/casanova-lab/iMUBAC/a31ad08e9c0c94a6fe9771401548e298af1825a4/inst/Data29_Panel3_base_R9.fcs
      sha256: 11f5a110642ed9110bdecfd748dfde8236046dc0447206b8f811218803e0ed88
      row: {sample: R9, condition: R, batch: Data29}

bendall_marrow:
  about: Mass cytometry of human marrow, one file for each of 20 populations gated by the authors
  scale: raw; cofactor 5
  citation: Bendall et al. 2011, Science 332:687
  licence: none stated
  source: github.com/asampat3090/229-project; marker table from github.com/MICS-Lab/scyan_data (BSD-3-Clause)
  folder: data/bendall_marrow
  marker table: upstream/default.csv
  sheet: files.csv
  files:
    fcs/Marrow1_01_Basal1_Marrow1_Basal1_CD11b- Monocyte.fcs:
      url: https://raw.githubusercontent.com/asampat3090/229-project/d2f2f042598a6d4828d0417ad499bc4774691555/Marrow1_01_Basal1_Marrow1_Basal1_CD11b-%20Monocyte.fcs
      sha256: 1b8c9becf1473d5c91664c4888a3d72a2c2602cd9f34435a84171b757e987a37
      row: {sample: Basal1, label: CD11b- Monocyte}
    fcs/Marrow1_01_Basal1_Marrow1_Basal1_CD11bhi Monocyte.fcs:
      url: https://raw.githubusercontent.com/asampat3090/229-project/d2f2f042598a6d4828d0417ad499bc4774691555/Marrow1_01_Basal1_Marrow1_Basal1_CD11bhi%20Monocyte.fcs
      sha256: f7155dea01c7af54edfe94cd6b9ec4180560e00be352eb487eef5724f0ec9f24
      row: {sample: Basal1, label: CD11bhi Monocyte}
    fcs/Marrow1_01_Basal1_Marrow1_Basal1_CD11bmid Monocyte.fcs:
      url: https://raw.githubusercontent.com/asampat3090/229-project/d2f2f042598a6d4828d0417ad499bc4774691555/Marrow1_01_Basal1_Marrow1_Basal1_CD11bmid%20Monocyte.fcs
      sha256: 84c6290edf88014ccd72f722810642dd7b5dc5ce70d97658f63c5f05db9fcd7d
      row: {sample: Basal1, label: CD11bmid Monocyte}
    fcs/Marrow1_01_Basal1_Marrow1_Basal1_CMP.fcs:
      url: https://raw.githubusercontent.com/asampat3090/229-project/d2f2f042598a6d4828d0417ad499bc4774691555/Marrow1_01_Basal1_Marrow1_Basal1_CMP.fcs
      sha256: bce057703ce75fcb1f03e7a11afd0785f38901140f11327d89ce98d506b19186
      row: {sample: Basal1, label: CMP}
    fcs/Marrow1_01_Basal1_Marrow1_Basal1_GMP.fcs:
      url: https://raw.githubusercontent.com/asampat3090/229-project/d2f2f042598a6d4828d0417ad499bc4774691555/Marrow1_01_Basal1_Marrow1_Basal1_GMP.fcs
      sha256: 971c7b9fe48bed098fc66351f8a7d2bcdb02a95702987a8f8e139419ab05e7ba
      row: {sample: Basal1, label: GMP}
    fcs/Marrow1_01_Basal1_Marrow1_Basal1_HSC.fcs:
      url: https://raw.githubusercontent.com/asampat3090/229-project/d2f2f042598a6d4828d0417ad499bc4774691555/Marrow1_01_Basal1_Marrow1_Basal1_HSC.fcs
      sha256: 962fe45a17c0f64ce8e1289bd90b76043cba6606eb8340b0b23440c76548f09e
      row: {sample: Basal1, label: HSC}
    fcs/Marrow1_01_Basal1_Marrow1_Basal1_Immature B.fcs:
      url: https://raw.githubusercontent.com/asampat3090/229-project/d2f2f042598a6d4828d0417ad499bc4774691555/Marrow1_01_Basal1_Marrow1_Basal1_Immature%20B.fcs
      sha256: df1586ff94aa07a345fa1cfbf318089e940d4b6ab1a2d18f8433dc12b8e455ab
      row: {sample: Basal1, label: Immature B}
    fcs/Marrow1_01_Basal1_Marrow1_Basal1_MEP.fcs:
      url: https://raw.githubusercontent.com/asampat3090/229-project/d2f2f042598a6d4828d0417ad499bc4774691555/Marrow1_01_Basal1_Marrow1_Basal1_MEP.fcs
      sha256: c92a9afaec748d510f81b0610c8ede7d018f5a303466e5374707e8a426728c5d
      row: {sample: Basal1, label: MEP}
    fcs/Marrow1_01_Basal1_Marrow1_Basal1_MPP.fcs:
      url: https://raw.githubusercontent.com/asampat3090/229-project/d2f2f042598a6d4828d0417ad499bc4774691555/Marrow1_01_Basal1_Marrow1_Basal1_MPP.fcs
      sha256: 802a14475e8d1a5db5b294bc0e37e8834b211afb49459557e44c12f6332ffeab
      row: {sample: Basal1, label: MPP}
    fcs/Marrow1_01_Basal1_Marrow1_Basal1_Mature CD38lo B.fcs:
      url: https://raw.githubusercontent.com/asampat3090/229-project/d2f2f042598a6d4828d0417ad499bc4774691555/Marrow1_01_Basal1_Marrow1_Basal1_Mature%20CD38lo%20B.fcs
      sha256: 709a67de5a69222c17525bb90421aa5486f59eb8b9464abb969e48237de32b67
      row: {sample: Basal1, label: Mature CD38lo B}
    fcs/Marrow1_01_Basal1_Marrow1_Basal1_Mature CD38mid B.fcs:
      url: https://raw.githubusercontent.com/asampat3090/229-project/d2f2f042598a6d4828d0417ad499bc4774691555/Marrow1_01_Basal1_Marrow1_Basal1_Mature%20CD38mid%20B.fcs
      sha256: 6a794152aea0af1f1fcce6a99879ef111a44b3cff031b9290eefeec0501cb97e
      row: {sample: Basal1, label: Mature CD38mid B}
    fcs/Marrow1_01_Basal1_Marrow1_Basal1_Mature CD4+ T.fcs:
      url: https://raw.githubusercontent.com/asampat3090/229-project/d2f2f042598a6d4828d0417ad499bc4774691555/Marrow1_01_Basal1_Marrow1_Basal1_Mature%20CD4%2B%20T.fcs
      sha256: 10b9005e4eba7a3aad7f23bfd4ba7c53e4ee0b1f81fa5c74fe23e06f6c679e77
      row: {sample: Basal1, label: Mature CD4+ T}
    fcs/Marrow1_01_Basal1_Marrow1_Basal1_Mature CD8+ T.fcs:
      url: https://raw.githubusercontent.com/asampat3090/229-project/d2f2f042598a6d4828d0417ad499bc4774691555/Marrow1_01_Basal1_Marrow1_Basal1_Mature%20CD8%2B%20T.fcs
      sha256: f3dfb6984548806f161484746ae2c540773858dc1e9e8df0f1d6fadc3595a602
      row: {sample: Basal1, label: Mature CD8+ T}
    fcs/Marrow1_01_Basal1_Marrow1_Basal1_NK.fcs:
      url: https://raw.githubusercontent.com/asampat3090/229-project/d2f2f042598a6d4828d0417ad499bc4774691555/Marrow1_01_Basal1_Marrow1_Basal1_NK.fcs
      sha256: 83d33983ff62311570e29b1bab340995b1f413a2928d54fd9628793e2aab08ea
      row: {sample: Basal1, label: NK}
    fcs/Marrow1_01_Basal1_Marrow1_Basal1_Naive CD4+ T.fcs:
      url: https://raw.githubusercontent.com/asampat3090/229-project/d2f2f042598a6d4828d0417ad499bc4774691555/Marrow1_01_Basal1_Marrow1_Basal1_Naive%20CD4%2B%20T.fcs
      sha256: a984161caef914d7be5d9b2779fd14366f8ebf1568e7b5ce1ed7f141d0f78720
      row: {sample: Basal1, label: Naive CD4+ T}
    fcs/Marrow1_01_Basal1_Marrow1_Basal1_Naive CD8+ T.fcs:
      url: https://raw.githubusercontent.com/asampat3090/229-project/d2f2f042598a6d4828d0417ad499bc4774691555/Marrow1_01_Basal1_Marrow1_Basal1_Naive%20CD8%2B%20T.fcs
      sha256: d3ac4ee68fdc913fb83a545729eea69384705c75c5ae28169c7afca5a6e065d4
      row: {sample: Basal1, label: Naive CD8+ T}
    fcs/Marrow1_01_Basal1_Marrow1_Basal1_Plasma cell.fcs:
      url: https://raw.githubusercontent.com/asampat3090/229-project/d2f2f042598a6d4828d0417ad499bc4774691555/Marrow1_01_Basal1_Marrow1_Basal1_Plasma%20cell.fcs
      sha256: 3dbae3c7e2aa3f4ebbb4fe4b4a5e5a38de15c147aac264158bbf949713351b43
      row: {sample: Basal1, label: Plasma cell}
    fcs/Marrow1_01_Basal1_Marrow1_Basal1_Plasmacytoid DC.fcs:
      url: https://raw.githubusercontent.com/asampat3090/229-project/d2f2f042598a6d4828d0417ad499bc4774691555/Marrow1_01_Basal1_Marrow1_Basal1_Plasmacytoid%20DC.fcs
      sha256: 5f545ee64753e8ead7f3975209c9e9bce363139e305747d4f0099be6c8e346ae
      row: {sample: Basal1, label: Plasmacytoid DC}
    fcs/Marrow1_01_Basal1_Marrow1_Basal1_Pre-B I.fcs:
      url: https://raw.githubusercontent.com/asampat3090/229-project/d2f2f042598a6d4828d0417ad499bc4774691555/Marrow1_01_Basal1_Marrow1_Basal1_Pre-B%20I.fcs
      sha256: 535972222622f4d88a3a52ea7e7a04a0e9dc6fca641370f912321933653426fb
      row: {sample: Basal1, label: Pre-B I}
    fcs/Marrow1_01_Basal1_Marrow1_Basal1_Pre-B II.fcs:
      url: https://raw.githubusercontent.com/asampat3090/229-project/d2f2f042598a6d4828d0417ad499bc4774691555/Marrow1_01_Basal1_Marrow1_Basal1_Pre-B%20II.fcs
      sha256: c8e1f676cf1d0a67e8e156f067828304301c8fa345fd248dbc271167b5cc0e9d
      row: {sample: Basal1, label: Pre-B II}
    upstream/default.csv:
      url: https://raw.githubusercontent.com/MICS-Lab/scyan_data/898f5555ca77295e18717d2a9dbd6c943587c584/data/bmmc/default.csv
      sha256: 8ea88af900e598f1e620083b29472ed93a9b6a2a1a41c10a650289b1bd21d85c

cytonorm_controls:
  about: Mass cytometry of two control tubes in each of 3 batches
  scale: raw; cofactor 5
  citation: Van Gassen et al. 2020, Cytometry A 97:268
  licence: GPL-2.0-or-later
  source: github.com/saeyslab/CytoNorm
  folder: data/cytonorm_controls
  sheet: samples.csv
  files:
    fcs/Gates_PTLG021_Unstim_Control_1.fcs:
      url: https://raw.githubusercontent.com/saeyslab/CytoNorm/b1046ac76d4873acdcc82e92003e8eb919ebdd01/inst/extdata/Gates_PTLG021_Unstim_Control_1.fcs
      sha256: 852c6c346168e4e39e7d990729d41aa6cd53d0794debeb73bc396292678f58b8
      row: {batch: PTLG021, tube: 1, sample: PTLG021_1}
    fcs/Gates_PTLG021_Unstim_Control_2.fcs:
      url: https://raw.githubusercontent.com/saeyslab/CytoNorm/b1046ac76d4873acdcc82e92003e8eb919ebdd01/inst/extdata/Gates_PTLG021_Unstim_Control_2.fcs
      sha256: 53e2e57ef6a2c376ab43ce18b096e16d3043b1ea48c6a990b4fb2d08b6166bcd
      row: {batch: PTLG021, tube: 2, sample: PTLG021_2}
    fcs/Gates_PTLG028_Unstim_Control_1.fcs:
      url: https://raw.githubusercontent.com/saeyslab/CytoNorm/b1046ac76d4873acdcc82e92003e8eb919ebdd01/inst/extdata/Gates_PTLG028_Unstim_Control_1.fcs
      sha256: 78b8d9afab4e79e72b6efe8c4f4e50e452ec82936481de1b7056b2f11d88dcb1
      row: {batch: PTLG028, tube: 1, sample: PTLG028_1}
    fcs/Gates_PTLG028_Unstim_Control_2.fcs:
      url: https://raw.githubusercontent.com/saeyslab/CytoNorm/b1046ac76d4873acdcc82e92003e8eb919ebdd01/inst/extdata/Gates_PTLG028_Unstim_Control_2.fcs
      sha256: d299ad706a5d643b2bc3ac4b49899a76b7cd2f6bc214a1fe6c1f4aada14b04f4
      row: {batch: PTLG028, tube: 2, sample: PTLG028_2}
    fcs/Gates_PTLG034_Unstim_Control_1.fcs:
      url: https://raw.githubusercontent.com/saeyslab/CytoNorm/b1046ac76d4873acdcc82e92003e8eb919ebdd01/inst/extdata/Gates_PTLG034_Unstim_Control_1.fcs
      sha256: 413a942f6fd62a0743c65fd3b3cbe5f5952771bfefcfa898f6a5dfa54ca59d43
      row: {batch: PTLG034, tube: 1, sample: PTLG034_1}
    fcs/Gates_PTLG034_Unstim_Control_2.fcs:
      url: https://raw.githubusercontent.com/saeyslab/CytoNorm/b1046ac76d4873acdcc82e92003e8eb919ebdd01/inst/extdata/Gates_PTLG034_Unstim_Control_2.fcs
      sha256: 2b7c0a98b1ac11f9198a1e04f6193383226c92e9ac396fc393a6bf36b9a185cd
      row: {batch: PTLG034, tube: 2, sample: PTLG034_2}

triana_abseq:
  about: AbSeq antibody counts of human marrow, annotated by the authors
  scale: raw counts
  citation: Triana et al. 2021, Nature Immunology 22:1577
  licence: GPL-3.0 or AGPL-3.0
  source: github.com/HsiaoChiLiao/EXTruvIIInb, data/triana_data.rda
  folder: data/triana_abseq
  table: cells.parquet
  files:
    upstream/triana_data.rda:
      url: https://raw.githubusercontent.com/HsiaoChiLiao/EXTruvIIInb/eaeb835ce2420fd58e97a7019769c3e9cf898894/data/triana_data.rda
      sha256: cf7f34f2cec98cdde536265d2ad49dc43e794bb14266d1fdd8b3ca41c66c0a37

levine32:
  about: 'Mass cytometry of human marrow: 60,000 cells of 2 donors, gated by the authors'
  scale: arcsinh, cofactor 5
  citation: Levine et al. 2015, Cell 162:184
  licence: none stated
  source: github.com/bacnguyencong/CytoDMLMJ, experiments/CyTOF_Levine32dim; marker table from github.com/MICS-Lab/scyan_data (BSD-3-Clause)
  folder: data/levine32
  marker table: upstream/default.csv
  table: cells.parquet
  labels:
    - Basophils
    - CD16- NK cells
    - CD16+ NK cells
    - CD34+CD38+CD123- HSPCs
    - CD34+CD38+CD123+ HSPCs
    - CD34+CD38lo HSCs
    - CD4 T cells
    - CD8 T cells
    - Mature B cells
    - Monocytes
    - pDCs
    - Plasma B cells
    - Pre B cells
    - Pro B cells
  # The source has z-scores. These were found by matching its cells to the raw ones in SuperCellCyto's vignette.
  mean and SD:
    CD45RA: {H1: [0.65964, 0.55306], H2: [0.81926, 0.73734]}
    CD133: {H1: [0.19271, 0.27182], H2: [0.02085, 0.12352]}
    CD19: {H1: [0.57664, 0.89323], H2: [0.52312, 0.94938]}
    CD22: {H1: [0.47241, 0.79532], H2: [0.34534, 0.81938]}
    CD11b: {H1: [0.73152, 0.93406], H2: [0.58075, 1.13479]}
    CD4: {H1: [0.38663, 0.49223], H2: [0.40108, 0.62171]}
    CD8: {H1: [0.57701, 0.99792], H2: [0.65109, 1.1415]}
    CD34: {H1: [0.36097, 0.63955], H2: [0.26125, 0.7375]}
    Flt3: {H1: [0.26835, 0.45215], H2: [0.10469, 0.1922]}
    CD20: {H1: [0.50816, 0.96686], H2: [0.17401, 0.41548]}
    CXCR4: {H1: [0.69207, 0.60122], H2: [1.00784, 0.6844]}
    CD235ab: {H1: [0.67251, 0.53999], H2: [0.53398, 0.47159]}
    CD45: {H1: [5.45987, 0.6736], H2: [5.50602, 0.87216]}
    CD123: {H1: [0.33936, 0.68735], H2: [0.31994, 0.78762]}
    CD321: {H1: [1.8362, 0.79467], H2: [2.03126, 0.8782]}
    CD14: {H1: [0.07447, 0.18372], H2: [0.07705, 0.23524]}
    CD33: {H1: [0.20787, 0.37508], H2: [0.46411, 0.85543]}
    CD47: {H1: [2.49938, 0.82563], H2: [3.02223, 0.88077]}
    CD11c: {H1: [0.73805, 1.02161], H2: [0.4705, 1.03056]}
    CD7: {H1: [0.83608, 1.24435], H2: [0.72865, 1.10173]}
    CD15: {H1: [0.29553, 0.33474], H2: [0.02773, 0.14696]}
    CD16: {H1: [0.18073, 0.51252], H2: [0.08564, 0.297]}
    CD44: {H1: [3.77034, 0.91523], H2: [3.75379, 1.13116]}
    CD38: {H1: [1.37087, 1.27925], H2: [1.55164, 1.58206]}
    CD13: {H1: [0.34144, 0.45173], H2: [0.37519, 0.54815]}
    CD3: {H1: [2.19011, 2.25988], H2: [2.29322, 2.33926]}
    CD61: {H1: [0.31324, 0.3924], H2: [0.07314, 0.20261]}
    CD117: {H1: [0.12791, 0.30851], H2: [0.12365, 0.31596]}
    CD49d: {H1: [0.91763, 0.62732], H2: [0.42587, 0.43208]}
    HLA-DR: {H1: [1.43707, 1.58749], H2: [1.54366, 1.90722]}
    CD64: {H1: [0.60957, 0.96274], H2: [0.30526, 0.686]}
    CD41: {H1: [0.2313, 0.35924], H2: [0.07359, 0.19829]}
  files:
    upstream/train.1.txt:
      url: https://raw.githubusercontent.com/bacnguyencong/CytoDMLMJ/1b0e383d75da1f8c80ad6efbd626db6886564ad6/experiments/CyTOF_Levine32dim/output/Euclidean/train.1.txt
      sha256: b07c92eea6f13893ca1e832cc175bc32f71a0356acb3ad3f4805c5e60d7c8db3
      row: {sample: H1, split: train}
    upstream/test.1.txt:
      url: https://raw.githubusercontent.com/bacnguyencong/CytoDMLMJ/1b0e383d75da1f8c80ad6efbd626db6886564ad6/experiments/CyTOF_Levine32dim/output/Euclidean/test.1.txt
      sha256: 6b53d1965d428ec30379fded82dea6965b5d5416c77f1d47c0f4d399ee9cfffa
      row: {sample: H1, split: test}
    upstream/train.2.txt:
      url: https://raw.githubusercontent.com/bacnguyencong/CytoDMLMJ/1b0e383d75da1f8c80ad6efbd626db6886564ad6/experiments/CyTOF_Levine32dim/output/Euclidean/train.2.txt
      sha256: 8b40989db756c34eea258ab32e407bca0d82fd43ee4713e42f1420f8af0cdfa5
      row: {sample: H2, split: train}
    upstream/test.2.txt:
      url: https://raw.githubusercontent.com/bacnguyencong/CytoDMLMJ/1b0e383d75da1f8c80ad6efbd626db6886564ad6/experiments/CyTOF_Levine32dim/output/Euclidean/test.2.txt
      sha256: b133149677eb3e8ea7007607ed6855a9afe71937677e8b2993e51ab81451845c
      row: {sample: H2, split: test}
    upstream/default.csv:
      url: https://raw.githubusercontent.com/MICS-Lab/scyan_data/898f5555ca77295e18717d2a9dbd6c943587c584/data/aml/default.csv
      sha256: e18137aaebd58059cb9df1c0a405350369d54b60e41081698e1726211891ac9f

levine13:
  about: 'Mass cytometry of human marrow: 40,000 cells, gated by the authors'
  scale: z-scores
  citation: Levine et al. 2015, Cell 162:184
  licence: none stated
  source: github.com/bacnguyencong/CytoDMLMJ, experiments/CyTOF_Levine13dim
  folder: data/levine13
  table: cells.parquet

samusik01:
  about: 'Mass cytometry of mouse marrow: 10,000 cells, gated by the authors'
  scale: arcsinh, cofactor 5
  citation: Samusik et al. 2016, Nature Methods 13:493
  licence: Artistic-2.0
  source: github.com/tjburns08/nnvis, data/samusik_cells.rda
  folder: data/samusik01
  table: cells.parquet

multicenter_pbmc:
  about: 'Mass cytometry of blood cells: 16 samples with the study''s manual gates; 2 batches, inferred from CD45'
  scale: raw; cofactor 5
  citation: Li et al. 2017, Bioinformatics 33:3423
  licence: Apache-2.0
  source: github.com/KlugerLab/deepcytof, Data/MultiCenter_16sample
  folder: data/multicenter_pbmc
  table: cells.parquet

hipc_tcell:
  about: Flow cytometry of T cells from 5 centres, with the consortium's manual gates
  scale: transformed, about 0 to 4096
  citation: Finak et al. 2016, Scientific Reports 6:20686
  licence: GPL-3.0; one sample GPL-2.0-or-later
  source: github.com/Paul-Freulon/CytOpt and github.com/sistm/CytOpT-R
  folder: data/hipc_tcell
  table: cells.parquet
  labels:
    - CD8 Effector
    - CD8 Naive
    - CD8 Central Memory
    - CD8 Effector Memory
    - CD8 Activated
    - CD4 Effector
    - CD4 Naive
    - CD4 Central Memory
    - CD4 Effector Memory
    - CD4 Activated
  files:
    upstream/D54_1_values.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/D54_1_values.csv
      sha256: 8cf06b5ced87947d1f7183eaa0fce141159ceb4e8dad1f8d6ba444b905785d25
      row: {sample: NHLBI1A, center: NHLBI, donor: D1, replicate: A}
    upstream/D54_1_clust.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/D54_1_clust.csv
      sha256: 3092b782998923f568772cf3da626360435712c1b5131d388f29363a700c1f78
    upstream/FTV_1_values.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/FTV_1_values.csv
      sha256: 541a69a5ac75e57dc91b1defad2df3e38cb5c0fb85e24ca422e6479d05a1b493
      row: {sample: Yale1A, center: Yale, donor: D1, replicate: A}
    upstream/FTV_1_clust.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/FTV_1_clust.csv
      sha256: e02483ea70309d7ad9ea891bd6fe5f7856db68c23ba3f222f476392fd99fceb1
    upstream/FTV_2_values.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/FTV_2_values.csv
      sha256: d6986e3071bbac8c42c29aaf819b49ecc6ecafb5f8c88ad22235166fb6733780
      row: {sample: Yale1B, center: Yale, donor: D1, replicate: B}
    upstream/FTV_2_clust.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/FTV_2_clust.csv
      sha256: db1af986cbeac234255be52b81cf69921445bb7526223ccde698280db9dbf219
    upstream/FTV_3_values.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/FTV_3_values.csv
      sha256: 9f897f0adc1a5c8cfceeb8013c5b83acc40070fe4a690ef33659c4319d7b6dcd
      row: {sample: Yale1C, center: Yale, donor: D1, replicate: C}
    upstream/FTV_3_clust.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/FTV_3_clust.csv
      sha256: f1f27f4812cdf29d903a6457bc3f44d151751c520c7c1a5e6120f5c569fcb8c9
    upstream/FTV_4_values.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/FTV_4_values.csv
      sha256: c66dfa786b8c977da646723350719c25b78e1879adcdd4b0d9d26f4132f085bc
      row: {sample: Yale2A, center: Yale, donor: D2, replicate: A}
    upstream/FTV_4_clust.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/FTV_4_clust.csv
      sha256: f31d35adc8fbd9081e8e23cce0edfa7e8e5bbc75b1c4ed7964299fd3d8645c84
    upstream/FTV_5_values.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/FTV_5_values.csv
      sha256: 9da783aaba53df44c046a8c3e73f008d79ba98fa6258a4765e7b2172a7a46dfe
      row: {sample: Yale2B, center: Yale, donor: D2, replicate: B}
    upstream/FTV_5_clust.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/FTV_5_clust.csv
      sha256: 52536f32bffa40e3dc25e6cb0b7cc08700e5500e509d84d2cdba08c400565f3d
    upstream/FTV_6_values.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/FTV_6_values.csv
      sha256: baf98502bf64bc1179794a2320a724f2b44af0a5cf682951ba119a68ee6894c9
      row: {sample: Yale2C, center: Yale, donor: D2, replicate: C}
    upstream/FTV_6_clust.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/FTV_6_clust.csv
      sha256: 840b0ed1e06d1cb605ed05c030de49a7304b09a3e15f856e6651edc43d8b5547
    upstream/FTV_7_values.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/FTV_7_values.csv
      sha256: 9067550835bdbf12776815c911a93adfa1a56916fbea638bc73c5011beb06a02
      row: {sample: Yale3A, center: Yale, donor: D3, replicate: A}
    upstream/FTV_7_clust.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/FTV_7_clust.csv
      sha256: 6a19917a98ffeef96ac4739712bef2674112af3b6cf3f38793cedb8d91bfe448
    upstream/FTV_8_values.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/FTV_8_values.csv
      sha256: d0c9a8ead926f7f1eefbbd8cadcb280739f7b46247dcd024bf7f3e8bc8ea69c5
      row: {sample: Yale3B, center: Yale, donor: D3, replicate: B}
    upstream/FTV_8_clust.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/FTV_8_clust.csv
      sha256: 2fbe83a974e7f3ba975f9a8735b1d036dc6e3196460214f0bed6986d9b36f98f
    upstream/FTV_9_values.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/FTV_9_values.csv
      sha256: 4f1c404c78a54ba6cf34d9844a7b518ee66f86a730b6a55e3d04f18a3108d773
      row: {sample: Yale3C, center: Yale, donor: D3, replicate: C}
    upstream/FTV_9_clust.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/FTV_9_clust.csv
      sha256: b8e1ab872b13a1ca70d841264703fa7cc84ace0efcce02ada51d8b0765fe598f
    upstream/IU_1_values.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/IU_1_values.csv
      sha256: 3ebc3c615b8be5a15ba39d90552222a98fe54a54d6544b37ff92f8962538fe15
      row: {sample: UCLA1A, center: UCLA, donor: D1, replicate: A}
    upstream/IU_1_clust.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/IU_1_clust.csv
      sha256: 8fccfd394c01306fa554c75fc8f8642f79951a27ed69a1192a559ab8ba0b284e
    upstream/W2_1_values.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/W2_1_values.csv
      sha256: a2073f5ebe89c5bf32c5c69c68090d7b9f41690c59161b071e7d1e143c9b5ead
      row: {sample: Stanford1A, center: Stanford, donor: D1, replicate: A}
    upstream/W2_1_clust.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/W2_1_clust.csv
      sha256: 6f646e80ae10168c6cb74ff8b6aec261ecc2a946a5781d64d4993cac2151c3ff
    upstream/W2_4_values.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/W2_4_values.csv
      sha256: a2090911d8c100f32fd7f8cd238421a6403db4d3d999fc68ffa15f99146a3c83
      row: {sample: Stanford2A, center: Stanford, donor: D2, replicate: A}
    upstream/W2_4_clust.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/W2_4_clust.csv
      sha256: 27cb1cfb33879322e05b285e9523deee4b80c3596ea57a181c3258d108f9beb7
    upstream/W2_5_values.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/W2_5_values.csv
      sha256: 122c6f5f481377910b2d9a3c295630d5806d92f4f721dc844b209443baf3c215
      row: {sample: Stanford2B, center: Stanford, donor: D2, replicate: B}
    upstream/W2_5_clust.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/W2_5_clust.csv
      sha256: 83efb46fc1b2ac3db0725f0fcf79e8f92a52e38ced5b85031254f51ea2424d63
    upstream/pM_1_values.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/pM_1_values.csv
      sha256: 8084b8f706011a4824b7a25ab9d3ab35473d8669191900b270a555888fc929c3
      row: {sample: Miami1A, center: Miami, donor: D1, replicate: A}
    upstream/pM_1_clust.csv:
      url: https://raw.githubusercontent.com/Paul-Freulon/CytOpt/805a27098c85219fc7a578cb5a004b274b6f14db/Data/pM_1_clust.csv
      sha256: 4576cd49230d3231394c5950e13b6e9e8c085d63eb4c897812217c8dab3d1eea
    upstream/HIPC_Stanford.RData:
      url: https://raw.githubusercontent.com/sistm/CytOpT-R/3981460b3acd799ce196d454999c9c7057f69206/data/HIPC_Stanford.RData
      sha256: fdf415e761c5e7d6f1ebbe30ba3fc2cdbac357ed2bb5bb096e3e5bc6a556c439
      object: HIPC_Stanford_1369_1A
      row: {sample: Stanford3A, center: Stanford, donor: D3, replicate: A}

flowcap1_dlbcl:
  about: Flow cytometry of a lymphoma, with the FlowCAP-I challenge's manual gates
  scale: transformed, 0 to 1023
  citation: Aghaeepour et al. 2013, Nature Methods 10:228
  licence: LGPL-3.0
  source: github.com/sistm/cytometree, data/DLBCL.RData
  folder: data/flowcap1_dlbcl
  table: cells.parquet

itn_tcell:
  about: 'Flow cytometry of T cells: 15 samples in 3 groups'
  scale: raw
  citation: Immune Tolerance Network, as distributed with flowStats
  licence: Artistic-2.0
  source: github.com/RGLab/flowStats, data/ITN.rda
  folder: data/itn_tcell
  table: cells.parquet

flowtype_hiv:
  about: 'Flow cytometry of B cells: 19 donors with HIV and 13 without'
  scale: raw
  citation: Scott and Spina laboratories, as distributed with flowType
  licence: Artistic-2.0
  source: github.com/bioc/flowType, data/HIVData.rda
  folder: data/flowtype_hiv
  table: cells.parquet

flowcap2_aml_counts:
  about: Counts of 378 nested phenotypes in 43 samples with AML and 316 without
  scale: counts
  citation: Aghaeepour et al. 2013, Nature Methods 10:228
  licence: Artistic-2.0
  source: github.com/aya49/flowGraph, data/fg_data_fca.rda
  folder: data/flowcap2_aml_counts
  table: counts.csv
  obs: [sample, condition, total]
  files:
    upstream/fg_data_fca.rda:
      url: https://raw.githubusercontent.com/aya49/flowGraph/9a79f3bfa246736c54789f4850d9f1766132928a/data/fg_data_fca.rda
      sha256: 7e46e63637705b2fd5712aa04af551efa76638c24fc4292b1f86787913f277bb

flowcap4_survival:
  about: Cluster counts of 191 patients with HIV, and times to progression
  scale: counts
  citation: Aghaeepour et al. 2016, Cytometry A 89:16
  licence: none stated
  source: github.com/retogerber/censcyt_paper_scripts
  folder: data/flowcap4_survival
  table: cluster_counts.csv
  obs: [sample, patient, condition, time_days, event, n_cells]
  files:
    upstream/MetaDataFull.csv:
      url: https://raw.githubusercontent.com/retogerber/censcyt_paper_scripts/ba0494f5a310c943551f1c9d2a81575eeae4ccc2/FlowCAP_IV/data/MetaDataFull.csv
      sha256: cd99eeec9957be56c805ee60692e399f1eded7ec8e91502733b49be7e44a366b
    upstream/da_res1_som100_cc_complete.rds:
      url: https://raw.githubusercontent.com/retogerber/censcyt_paper_scripts/ba0494f5a310c943551f1c9d2a81575eeae4ccc2/Simulations_based_on_real_data/da_res1_som100_cc_complete.rds
      sha256: 921d7d3151f93068cce2eae2144c8da1de91e5d9d501a7e79be373397729885a

activation_mouse:
  about: Flow cytometry of mouse T cells at four doses of antigen, in duplicate, with debris and dead cells; gated by the author
  scale: raw
  citation: Hammill, CytoExploreRData (R package)
  licence: GPL-2.0
  source: github.com/DillonHammill/CytoExploreRData, inst/extdata/Activation
  folder: data/activation_mouse
  sheet: samples.csv
  gates: labels.parquet
  markers: markers.csv

flowsom_mouse:
  about: Flow cytometry of one mouse sample with 7 lineages, gated by the authors
  scale: raw
  citation: Van Gassen et al. 2015, Cytometry A 87:636
  licence: GPL-2.0-or-later
  source: github.com/saeyslab/FlowSOM, inst/extdata
  folder: data/flowsom_mouse
  sheet: samples.csv
  gates: labels.parquet

lyoplate_dc_mono_nk:
  about: Flow cytometry of human dendritic cells, monocytes and NK cells in 2 replicates, with the authors' automated gates
  scale: raw
  citation: Finak et al. 2016, Scientific Reports 6:20686
  licence: GPL-2.0
  source: github.com/RGLab/flowWorkspaceData, inst/extdata/gs_DC_auto
  folder: data/lyoplate_dc_mono_nk
  sheet: samples.csv
  gates: labels.parquet

flowatlas_tissues:
  about: Flow cytometry of human lymphocytes from ileum, liver and lung in 19 colours, gated by the authors
  scale: linear; compensated
  citation: Coppard, Szep et al. 2024, Frontiers in Immunology
  licence: MIT
  source: github.com/gszep/FlowAtlas.jl, data
  folder: data/flowatlas_tissues
  sheet: samples.csv
  gates: labels.parquet

spectre_wnv_brain:
  about: Flow cytometry of the brains of 6 mock and 6 West Nile virus infected mice, with the authors' named clusters
  scale: linear; compensated
  citation: Ashhurst et al. 2022, Cytometry A 101:237
  licence: MIT
  source: github.com/ImmuneDynamics/Spectre
  folder: data/spectre_wnv_brain
  sheet: samples.csv
  gates: labels.parquet

himc_pbmc_mass:
  about: Mass cytometry of one human blood sample with 37 markers, gated by the authors
  scale: raw; cofactor 5
  citation: FlowRepository FR-FCM-Z2YR, as distributed with cyDefine
  licence: GPL-3.0-or-later
  source: github.com/claradrachmann/cyDefine, inst/extdata
  folder: data/himc_pbmc_mass
  sheet: samples.csv
  gates: labels.parquet

flowspecs:
  about: Spectral cytometry of human blood cells in 12 colours (fcs/fullPanel.fcs), with its controls (controls.csv)
  scale: raw detectors
  citation: Theorell, flowSpecs (Bioconductor package)
  licence: MIT
  source: github.com/jtheorell/flowSpecs, data
  folder: data/flowspecs

aurora_controls:
  about: Spectral single-colour controls on cells and on beads (controls.csv)
  scale: raw detectors
  citation: Rach 2024, Luciernaga (R package)
  licence: AGPL-3.0-or-later
  source: github.com/DavidRach/Luciernaga, inst/extdata
  folder: data/aurora_controls

finck_beads:
  about: Mass cytometry normalisation beads of four days, before and after the MATLAB normaliser
  scale: raw; cofactor 5
  citation: Finck et al. 2013, Cytometry A 83:483
  licence: GPL-3.0
  source: github.com/nolanlab/bead-normalization, sample_data/beads
  folder: data/finck_beads
  files:
    fcs/20120222_cells_found_beads.fcs:
      url: https://raw.githubusercontent.com/nolanlab/bead-normalization/edd34888c813a8659e908ff154961d8da85e9e95/sample_data/beads/20120222_cells_found_beads.fcs
      sha256: 4ab7916661aab88250605f0330b67136e388f381764cc976c6af67b1f962eab0
    fcs/20120222_cells_found_normalized_removedEvents.fcs:
      url: https://raw.githubusercontent.com/nolanlab/bead-normalization/edd34888c813a8659e908ff154961d8da85e9e95/sample_data/beads/20120222_cells_found_normalized_removedEvents.fcs
      sha256: 71a736ba4d25fad5d5291a12c8138ae4a8f0f423922993329cdd19985a18efd3
    fcs/20120229_cells_found_beads.fcs:
      url: https://raw.githubusercontent.com/nolanlab/bead-normalization/edd34888c813a8659e908ff154961d8da85e9e95/sample_data/beads/20120229_cells_found_beads.fcs
      sha256: e0c45b487ab604561b60b88237dc59c9738c3df5863a75699f7b41715368ea2d
    fcs/20120229_cells_found_normalized_removedEvents.fcs:
      url: https://raw.githubusercontent.com/nolanlab/bead-normalization/edd34888c813a8659e908ff154961d8da85e9e95/sample_data/beads/20120229_cells_found_normalized_removedEvents.fcs
      sha256: bce13429973cebd1c244ca52d6a62cce391db6e8b35fd92ffaf001369512ae2b
    fcs/20120301_cells_found_beads.fcs:
      url: https://raw.githubusercontent.com/nolanlab/bead-normalization/edd34888c813a8659e908ff154961d8da85e9e95/sample_data/beads/20120301_cells_found_beads.fcs
      sha256: e5cd2b79ae4959691caeb71c0aef196f218fa2682222f34b4d98a9fbf42ea5d5
    fcs/20120301_cells_found_normalized_removedEvents.fcs:
      url: https://raw.githubusercontent.com/nolanlab/bead-normalization/edd34888c813a8659e908ff154961d8da85e9e95/sample_data/beads/20120301_cells_found_normalized_removedEvents.fcs
      sha256: bdb96a0d576f79a58f90fe5657e70bdd6c9c4f6f5fda1a94df47592ca4976f19
    fcs/20120302_cells_found_beads.fcs:
      url: https://raw.githubusercontent.com/nolanlab/bead-normalization/edd34888c813a8659e908ff154961d8da85e9e95/sample_data/beads/20120302_cells_found_beads.fcs
      sha256: e73aeec95eb54b23ec749cb265e0d03db563a9b0f021bf59440ff50a758c9272
    fcs/20120302_cells_found_normalized_removedEvents.fcs:
      url: https://raw.githubusercontent.com/nolanlab/bead-normalization/edd34888c813a8659e908ff154961d8da85e9e95/sample_data/beads/20120302_cells_found_normalized_removedEvents.fcs
      sha256: 5e9e3e795875038819ff0a76577f25b06f0ca155e74e61f413fe4fbf11555da2

catalyst:
  about: Raw mass cytometry with EQ beads (raw_data_V1.fcs, raw_data_V2.fcs), palladium barcodes (sample_ff.fcs, sample_key.csv), pooled single-metal beads (ss_exp.fcs) and stained cells (mp_cells.fcs)
  scale: raw; cofactor 5
  citation: Chevrier et al. 2018, Cell Systems 6:612
  licence: GPL-2.0-or-later
  source: github.com/HelenaLC/CATALYST, data
  folder: reference/catalyst
  converted: sample_key.csv
  files:
    upstream/raw_data.rda:
      url: https://raw.githubusercontent.com/HelenaLC/CATALYST/09c7fe09fc57bf1ce71fa47562642b15a1cf5e4d/data/raw_data.rda
      sha256: a23630bd1751104b7d9da77860684a3b3c86ab826a4a151137ef9e34c79afa3e
    upstream/sample_ff.rda:
      url: https://raw.githubusercontent.com/HelenaLC/CATALYST/09c7fe09fc57bf1ce71fa47562642b15a1cf5e4d/data/sample_ff.rda
      sha256: 5671e17512d27f8901f9f2c3523c223772a27437f47e39affa27c2f32dc79279
    upstream/sample_key.rda:
      url: https://raw.githubusercontent.com/HelenaLC/CATALYST/09c7fe09fc57bf1ce71fa47562642b15a1cf5e4d/data/sample_key.rda
      sha256: 2fdb8916c9cac0813907fa834fc3625eca63cdbc7f53eb571a052d84612e072a
    upstream/ss_exp.rda:
      url: https://raw.githubusercontent.com/HelenaLC/CATALYST/09c7fe09fc57bf1ce71fa47562642b15a1cf5e4d/data/ss_exp.rda
      sha256: 09bd1ae7de1a152ec93d715716a3aac8533ab7538885990d664f9e4a740761fa
    upstream/mp_cells.rda:
      url: https://raw.githubusercontent.com/HelenaLC/CATALYST/09c7fe09fc57bf1ce71fa47562642b15a1cf5e4d/data/mp_cells.rda
      sha256: 238e67bd16c37266fe554ef7e2f57beacf6b49de02737e0483a756fab7fdc413

compass_tb_counts:
  about: Counts of CD4 T cells with each combination of 8 cytokines in 21 people with tuberculosis, with and without antigen
  scale: counts
  citation: Rakshit et al. 2017, Scientific Reports 7:11948
  licence: Artistic-2.0
  source: github.com/RGLab/COMPASS, inst/extdata/SimpleCOMPASSExamples.csv
  folder: data/compass_tb_counts
  table: counts.csv
  obs: [subject, group, stimulation, total]
  combinations: [IFNg, IL2, IL10, IL17A, IL17F, IL22, MIP1b, TNF]
  files:
    upstream/SimpleCOMPASSExamples.csv:
      url: https://raw.githubusercontent.com/RGLab/COMPASS/ad7b452ca4fa2deac2269eccd4762772ed499fb2/inst/extdata/SimpleCOMPASSExamples.csv
      sha256: 3c8c31b594ada144ec3449b0229c9c0a2325a81d9ad091c246d6e7fd525033cf

rapid_gbm:
  about: Mass cytometry of 28 glioblastomas, with survival times
  scale: raw; cofactor 5
  citation: Leelatian, Sinnaeve et al. 2020, eLife 9:e56879
  licence: MIT
  source: github.com/cytolab/RAPID, data_files/gbm_dataset
  folder: data/rapid_gbm
  table: cells.parquet
  samples: samples.csv
  embedding: [tSNE1, tSNE2]
  channels:
    (La139)Di: CyclinB1
    (Pr141)Di: TUJ1
    (Nd143)Di: CD117
    (Nd144)Di: S100B
    (Nd148)Di: CD34
    (Nd150)Di: pSTAT5
    (Sm152)Di: pAKT
    (Eu153)Di: pSTAT1
    (Gd155)Di: CD56
    (Gd156)Di: pp38
    (Gd158)Di: pSTAT3
    (Tb159)Di: CD49F
    (Gd160)Di: CD133
    (Dy161)Di: PDGFRA
    (Dy163)Di: SOX2
    (Dy164)Di: CD15
    (Ho165)Di: EGFR
    (Er166)Di: pNFkB
    (Er167)Di: CD171
    (Yb168)Di: Nestin
    (Tm169)Di: CD44
    (Er170)Di: GFAP
    (Yb171)Di: pERK
    (Yb172)Di: pS6
    (Yb174)Di: HLADR
    tSNE1_2: tSNE1
    tSNE2_2: tSNE2
  files:
    upstream/GBM Survival Data.csv:
      url: https://raw.githubusercontent.com/cytolab/RAPID/26db96968b33021227a03cab3ab61d8e3a538db5/data_files/gbm_dataset/GBM%20Survival%20Data.csv
      sha256: ef2e918056b9afd18ace366292cf4be283704492a232208c001b1fa3b83cf0cb
    upstream/LC10.fcs:
      url: https://raw.githubusercontent.com/cytolab/RAPID/26db96968b33021227a03cab3ab61d8e3a538db5/data_files/gbm_dataset/2017-01-17%20LC10B_SIG_cells_found_normalized_Live_cells_tight_viSNE_GBM_Ungated_viSNE.fcs
      sha256: 60c7befc4bc92d15d65b1b2468f4bc5da01b28effaf9968f10ae9fe20cb04f18
      row: {sample: LC10, acquired: '2017-01-17'}
    upstream/LC11.fcs:
      url: https://raw.githubusercontent.com/cytolab/RAPID/26db96968b33021227a03cab3ab61d8e3a538db5/data_files/gbm_dataset/2017-01-17%20LC11A_SIG_cells_found_normalized_Live_cells_tight_viSNE_GBM_Ungated_viSNE.fcs
      sha256: 08c871c8da800cf9584b85ae7915fd6127717f8b4e011e49f76351069d41657f
      row: {sample: LC11, acquired: '2017-01-17'}
    upstream/LC12.fcs:
      url: https://raw.githubusercontent.com/cytolab/RAPID/26db96968b33021227a03cab3ab61d8e3a538db5/data_files/gbm_dataset/2017-01-17%20LC12A_SIG_cells_found_normalized_Live_cells_tight_viSNE_GBM_Ungated_viSNE.fcs
      sha256: 234d9e7cefe50b9dc9f2b9a6e35a7a349a72cc9a6f2895f9e4a2269e2bcbe792
      row: {sample: LC12, acquired: '2017-01-17'}
    upstream/W12.fcs:
      url: https://raw.githubusercontent.com/cytolab/RAPID/26db96968b33021227a03cab3ab61d8e3a538db5/data_files/gbm_dataset/2017-01-17%20W12_SIG_cells_found_normalized_Live_cells_tight_viSNE_GBM_Ungated_viSNE.fcs
      sha256: 285e5fedde0ddb211f3cf4b1711f04c7b2ae9c56d246720ca4459e891514dc76
      row: {sample: W12, acquired: '2017-01-17'}
    upstream/W4.fcs:
      url: https://raw.githubusercontent.com/cytolab/RAPID/26db96968b33021227a03cab3ab61d8e3a538db5/data_files/gbm_dataset/2017-01-17%20W4_SIG%20%282%29_cells_found_normalized_Live_cells_tight_viSNE_GBM_Ungated_viSNE.fcs
      sha256: 0f5a9973aba39c96ef90499f23fe81ddc093485f0c9970e28d522c81481087ba
      row: {sample: W4, acquired: '2017-01-17'}
    upstream/W5.fcs:
      url: https://raw.githubusercontent.com/cytolab/RAPID/26db96968b33021227a03cab3ab61d8e3a538db5/data_files/gbm_dataset/2017-01-17%20W5_SIG_cells_found_normalized_Live_cells_tight_viSNE_GBM_Ungated_viSNE.fcs
      sha256: 45890dc3394fdeb38d3b4a5ed3696adef87d37b3bd0937fd673c8ed1022a756f
      row: {sample: W5, acquired: '2017-01-17'}
    upstream/LC18.fcs:
      url: https://raw.githubusercontent.com/cytolab/RAPID/26db96968b33021227a03cab3ab61d8e3a538db5/data_files/gbm_dataset/2017-01-24%20LC-18%20SIG-concat_normalized_Live_cells_tight_viSNE_GBM_Ungated_viSNE.fcs
      sha256: 41480775e00611fd3c1d2f6f16f5ccff9470edf7faf4263cc2a5f49f519faf31
      row: {sample: LC18, acquired: '2017-01-25'}
    upstream/LC21.fcs:
      url: https://raw.githubusercontent.com/cytolab/RAPID/26db96968b33021227a03cab3ab61d8e3a538db5/data_files/gbm_dataset/2017-01-25%20LC-21%20SIG_2_cells_found_normalized_Live_cells_tight_viSNE_GBM_Ungated_viSNE.fcs
      sha256: b7a436ee660c1ca0dcd9d8cd78298df14cf5988efa976344c1c0230248573d60
      row: {sample: LC21, acquired: '2017-01-25'}
    upstream/LC27.fcs:
      url: https://raw.githubusercontent.com/cytolab/RAPID/26db96968b33021227a03cab3ab61d8e3a538db5/data_files/gbm_dataset/2017-01-25%20LC-27%20SIG_cells_found_normalized_Live_cells_tight_viSNE_GBM_Ungated_viSNE.fcs
      sha256: 703fe54e32ea456d9e9512762427c54649ca970125392a316cbbe38a7b3d1ce5
      row: {sample: LC27, acquired: '2017-01-25'}
    upstream/RT07.fcs:
      url: https://raw.githubusercontent.com/cytolab/RAPID/26db96968b33021227a03cab3ab61d8e3a538db5/data_files/gbm_dataset/2017-01-25%20RT-07%20SIG_cells_found_normalized_Live_cells_tight_viSNE_GBM_Ungated_viSNE.fcs
      sha256: 9e3b60c9fb7cc70da9b1d10aaa5c10c8919a461a1b4efc8438ae3732d67029c6
      row: {sample: RT07, acquired: '2017-01-25'}
    upstream/RT14.fcs:
      url: https://raw.githubusercontent.com/cytolab/RAPID/26db96968b33021227a03cab3ab61d8e3a538db5/data_files/gbm_dataset/2017-01-25%20RT-14%20SIG_cells_found_normalized_Live_cells_tight_viSNE_GBM_Ungated_viSNE.fcs
      sha256: c84ac5c5b97a5ffe4451187fabe70d2ca7dc764f8c93b2cb3118b4bad27aac93
      row: {sample: RT14, acquired: '2017-01-25'}
    upstream/K01.fcs:
      url: https://raw.githubusercontent.com/cytolab/RAPID/26db96968b33021227a03cab3ab61d8e3a538db5/data_files/gbm_dataset/2017-02-20%20K01_SIG_cells_found_normalized_Live_cells_tight_viSNE_GBM_Ungated_viSNE.fcs
      sha256: 0af0dfa4b5d278c35c9081cf3d13d4c52ae1714b417ef165e0b8837c83e7bdcf
      row: {sample: K01, acquired: '2017-02-20'}
    upstream/LC25.fcs:
      url: https://raw.githubusercontent.com/cytolab/RAPID/26db96968b33021227a03cab3ab61d8e3a538db5/data_files/gbm_dataset/2017-02-20%20LC25_SIG_cells_found_normalized_Live_cells_tight_viSNE_GBM_Ungated_viSNE.fcs
      sha256: 129ff08f2a8a9c0c3c6e386a4d6e2f33ba6d4b2e5be17fc01990dea3792e5b71
      row: {sample: LC25, acquired: '2017-02-20'}
    upstream/LC26.fcs:
      url: https://raw.githubusercontent.com/cytolab/RAPID/26db96968b33021227a03cab3ab61d8e3a538db5/data_files/gbm_dataset/2017-02-20%20LC26_SIG_cells_found_normalized_Live_cells_tight_viSNE_GBM_Ungated_viSNE.fcs
      sha256: d9f37ddd9dd921a3cafa18e63270b88ab335f2f551c4864ef1a9fe6cf416b83f
      row: {sample: LC26, acquired: '2017-02-20'}
    upstream/RT15.fcs:
      url: https://raw.githubusercontent.com/cytolab/RAPID/26db96968b33021227a03cab3ab61d8e3a538db5/data_files/gbm_dataset/2017-02-20%20RT15_SIG_cells_found_normalized_Live_cells_tight_viSNE_GBM_Ungated_viSNE.fcs
      sha256: eebb6b93c99782cc0bf30a5e3820a57af0b1f2e3b63ae565ae7f85bbcf98a80b
      row: {sample: RT15, acquired: '2017-02-20'}
    upstream/W11.fcs:
      url: https://raw.githubusercontent.com/cytolab/RAPID/26db96968b33021227a03cab3ab61d8e3a538db5/data_files/gbm_dataset/2017-02-20%20W11_SIG_cells_found_normalized_Live_cells_tight_viSNE_GBM_Ungated_viSNE.fcs
      sha256: 3238644e5073c5a881985e5a75f924c38ef23b1f9e81e31688f7e25e1559ddec
      row: {sample: W11, acquired: '2017-02-20'}
    upstream/W14.fcs:
      url: https://raw.githubusercontent.com/cytolab/RAPID/26db96968b33021227a03cab3ab61d8e3a538db5/data_files/gbm_dataset/2017-02-20%20W14_SIG_cells_found_normalized_Live_cells_tight_viSNE_GBM_Ungated_viSNE.fcs
      sha256: eb0e504416950f0b4fc663a3e7c774d3dd18165e03a6ad7a3a84a42ace3a8bb6
      row: {sample: W14, acquired: '2017-02-20'}
    upstream/W15.fcs:
      url: https://raw.githubusercontent.com/cytolab/RAPID/26db96968b33021227a03cab3ab61d8e3a538db5/data_files/gbm_dataset/2017-02-20%20W15_SIG_cells_found_normalized_Live_cells_tight_viSNE_GBM_Ungated_viSNE.fcs
      sha256: 2bc8e073860a44613fbb69c1383c9479f08b8f900e5b33fbb405538b73bef2b8
      row: {sample: W15, acquired: '2017-02-20'}
    upstream/LC02.fcs:
      url: https://raw.githubusercontent.com/cytolab/RAPID/26db96968b33021227a03cab3ab61d8e3a538db5/data_files/gbm_dataset/LC02AB_SIG_cells_found_normalized_Live_cells_tight_viSNE_GBM_Ungated_viSNE.fcs
      sha256: 44efb6eb34e6795aca926e8368a12ffe42795bd24788e62af0ab1bc4e6d3da22
      row: {sample: LC02, acquired: '2017-01-10'}
    upstream/LC03.fcs:
      url: https://raw.githubusercontent.com/cytolab/RAPID/26db96968b33021227a03cab3ab61d8e3a538db5/data_files/gbm_dataset/LC03A_SIG2_cells_found_normalized_Live_cells_tight_viSNE_GBM_Ungated_viSNE.fcs
      sha256: 5bb64adf9892f4210db382a48e58ef448cd6397dc8824cf82e7ae3e42da1fa57
      row: {sample: LC03, acquired: '2017-01-10'}
    upstream/LC04.fcs:
      url: https://raw.githubusercontent.com/cytolab/RAPID/26db96968b33021227a03cab3ab61d8e3a538db5/data_files/gbm_dataset/LC04B_SIG_cells_found_normalized_Live_cells_tight_viSNE_GBM_Ungated_viSNE.fcs
      sha256: 74528eb8ef68aba17f4c0137053da803ac73d35fa701a1ac9692c7b2a12d60b7
      row: {sample: LC04, acquired: '2017-01-10'}
    upstream/LC06.fcs:
      url: https://raw.githubusercontent.com/cytolab/RAPID/26db96968b33021227a03cab3ab61d8e3a538db5/data_files/gbm_dataset/LC06B_SIG_cells_found_normalized_Live_cells_tight_viSNE_GBM_Ungated_viSNE.fcs
      sha256: 73de03bc7698032250d4604f23bfe886c888cf751608f2fbb53cc66752897d94
      row: {sample: LC06, acquired: '2017-01-10'}
    upstream/LC08.fcs:
      url: https://raw.githubusercontent.com/cytolab/RAPID/26db96968b33021227a03cab3ab61d8e3a538db5/data_files/gbm_dataset/LC08A_SIG_cells_found_normalized_Live_cells_tight_viSNE_GBM_Ungated_viSNE.fcs
      sha256: 9b9296b2395d6fa84bb66e1d2ac13671073dc809cfd174debe5f252c7f5dd810
      row: {sample: LC08, acquired: '2016-09-27'}
    upstream/LC09.fcs:
      url: https://raw.githubusercontent.com/cytolab/RAPID/26db96968b33021227a03cab3ab61d8e3a538db5/data_files/gbm_dataset/LC09A_SIG_cells_found_normalized_Live_cells_tight_viSNE_GBM_Ungated_viSNE.fcs
      sha256: 40f6b18520f067336ae1b1bfdcf7d54c0bebeb4d28106ee97c7de11907b306d3
      row: {sample: LC09, acquired: '2017-01-10'}
    upstream/LC22.fcs:
      url: https://raw.githubusercontent.com/cytolab/RAPID/26db96968b33021227a03cab3ab61d8e3a538db5/data_files/gbm_dataset/LC22_SIG_cells_found_normalized_Live_cells_tight_viSNE_GBM_Ungated_viSNE.fcs
      sha256: ec529180d9b1d10ce9ebc7de40aca5c30427c3dfaeac3b4be608ce2f1ec8cad9
      row: {sample: LC22, acquired: '2016-09-27'}
    upstream/RT01.fcs:
      url: https://raw.githubusercontent.com/cytolab/RAPID/26db96968b33021227a03cab3ab61d8e3a538db5/data_files/gbm_dataset/RT01B_SIG_cells_found_normalized_Live_cells_tight_viSNE_GBM_Ungated_viSNE.fcs
      sha256: c190da4392a681efb5ccc62b3ec8f532600e59d5ce2467cdff54b881b4b02b61
      row: {sample: RT01, acquired: '2016-09-27'}
    upstream/RT10.fcs:
      url: https://raw.githubusercontent.com/cytolab/RAPID/26db96968b33021227a03cab3ab61d8e3a538db5/data_files/gbm_dataset/RT10_SIG_cells_found_normalized_Live_cells_tight_viSNE_GBM_Ungated_viSNE.fcs
      sha256: 4ed93c12e6c6b164c18e86407e4d5d1dec2a58c4e5d300b69d83278d8bdeb5be
      row: {sample: RT10, acquired: '2016-09-27'}
    upstream/W2.fcs:
      url: https://raw.githubusercontent.com/cytolab/RAPID/26db96968b33021227a03cab3ab61d8e3a538db5/data_files/gbm_dataset/W2_SIG_cells_found_normalized_Live_cells_tight_viSNE_GBM_Ungated_viSNE.fcs
      sha256: 5835bf3f4c95fcf8c417aff92d43a85558b95061e01475fc6c325e719d310583
      row: {sample: W2, acquired: '2017-01-10'}

fcs:
  about: Single files from several cytometers, with compensation and unmixing controls
  scale: raw
  citation: The example files of PeacoQC, flowCore, Luciernaga and cytofQC
  licence: PeacoQC GPL-3.0-or-later; Luciernaga AGPL-3.0-or-later; flowCore and cytofQC Artistic-2.0
  source: the repositories in the addresses
  folder: fcs
  files:
    files/bd_lsrii_peacoqc_111.fcs:
      url: https://raw.githubusercontent.com/saeyslab/PeacoQC/1c0ff6d3123840c7fff198864b99a9421ab5a897/inst/extdata/111.fcs
      sha256: 28b00aac4b3f5acb451e7b3318360ba2d57a50c9fd6b8c387abc3bcb05bdfa7e
    files/bd_facscalibur_comp_control_1.fcs:
      url: https://raw.githubusercontent.com/RGLab/flowCore/761a60f85585d3ffdde201310c18582c20bbe760/inst/extdata/compdata/data/060909.001
      sha256: a1f8d1fe481a9256a1b3cbd04743aa064a046274eb272a5a52e6cf77e40016eb
    files/bd_facscalibur_comp_control_2.fcs:
      url: https://raw.githubusercontent.com/RGLab/flowCore/761a60f85585d3ffdde201310c18582c20bbe760/inst/extdata/compdata/data/060909.002
      sha256: 016cc924dd60c7573d36971072e5e458e2a73a1bdbcb7bc05d1d22fcfc4945a4
    files/bd_facscalibur_comp_control_3.fcs:
      url: https://raw.githubusercontent.com/RGLab/flowCore/761a60f85585d3ffdde201310c18582c20bbe760/inst/extdata/compdata/data/060909.003
      sha256: ff0b26141b897acccae2e6df46b41cb36b10d250867e00d740adf71e89f31bef
    files/bd_facscalibur_comp_control_4.fcs:
      url: https://raw.githubusercontent.com/RGLab/flowCore/761a60f85585d3ffdde201310c18582c20bbe760/inst/extdata/compdata/data/060909.004
      sha256: c189dd5fdc588991bb6dd6bce3fef8147d1f629ccfea6e667f7281da89517250
    files/bd_facscalibur_comp_control_5.fcs:
      url: https://raw.githubusercontent.com/RGLab/flowCore/761a60f85585d3ffdde201310c18582c20bbe760/inst/extdata/compdata/data/060909.005
      sha256: 8b6fb0538c437186a94eaad32a4c8bfde92a468dafe42228ade55b06a123b4b5
    files/cytek_aurora_set_b_apc_beads.fcs:
      url: https://raw.githubusercontent.com/DavidRach/Luciernaga/86c051a5e9c50a1c769c1ace35b169e8be707edb/inst/extdata/DR_CD16%20APC%20%28Beads%29.fcs
      sha256: 144264f2fd5fee6e418549dd68c861c2c4156ba08aa2cc61be93120aacc10b9f
    files/cytek_aurora_set_b_bv421_beads.fcs:
      url: https://raw.githubusercontent.com/DavidRach/Luciernaga/86c051a5e9c50a1c769c1ace35b169e8be707edb/inst/extdata/DR_CD127%20BV421%20%28Beads%29.fcs
      sha256: 178a0eae658937048b9729cbb2cae67aa515267a46f55f239abb773601e537da
    files/cytek_aurora_set_b_pe_beads.fcs:
      url: https://raw.githubusercontent.com/DavidRach/Luciernaga/86c051a5e9c50a1c769c1ace35b169e8be707edb/inst/extdata/DR_NKG2D%20PE%20%28Beads%29.fcs
      sha256: 405f636c64845b0245db56c2ba36bbb1080cbac2ac2db14bfd3e222c11355d38
    files/cytek_aurora_set_b_unstained_beads.fcs:
      url: https://raw.githubusercontent.com/DavidRach/Luciernaga/86c051a5e9c50a1c769c1ace35b169e8be707edb/inst/extdata/4BeadsUnstained%20%28Beads%29.fcs
      sha256: 18585f2d1353da279f915033661c8e9d9ec4054a9982809c12bbb71e3c3a960b
    files/cytof_helios_gaussian.fcs:
      url: https://raw.githubusercontent.com/bioc/cytofQC/c4c778edd4a9e4ec8f1b077961fdf416872c8969/inst/extdata/raw_cytof.fcs
      sha256: ade3efd69b9dfe1be8e032fb8405862ae86ead3fc5f00accb9a862dd05faac48

gating:
  about: Flow cytometry of mouse cells, with a FlowJo workspace gated by FlowSOM's authors
  scale: raw
  citation: Van Gassen et al. 2015, Cytometry A 87:636
  licence: GPL-2.0-or-later
  source: github.com/saeyslab/FlowSOM
  folder: gating
  files:
    flowjo_flowsom_mouse/68983.fcs:
      url: https://raw.githubusercontent.com/saeyslab/FlowSOM/58b41f951620bb6e837637f5d9fa6638375cd3e6/inst/extdata/68983.fcs
      sha256: ccf75633447c7acec4e30174b82e79ec9ba5164981f05186328b62da4bc3896c
    flowjo_flowsom_mouse/gating.wsp:
      url: https://raw.githubusercontent.com/saeyslab/FlowSOM/58b41f951620bb6e837637f5d9fa6638375cd3e6/inst/extdata/gating.wsp
      sha256: eb6a54ac56ed74a98d625c69f388f6aefdf91d6239ed24dad9e59c6ac0ba9273
    flowjo_flowsom_mouse/gatingResult.csv:
      url: https://raw.githubusercontent.com/saeyslab/FlowSOM/58b41f951620bb6e837637f5d9fa6638375cd3e6/inst/extdata/gatingResult.csv
      sha256: 906171895ee6577e8d95e540649c23e23f1b1ff92de57ac7a6fb28e8d2346f89
    flowjo_flowsom_mouse/manualGating.xml:
      url: https://raw.githubusercontent.com/saeyslab/FlowSOM/58b41f951620bb6e837637f5d9fa6638375cd3e6/inst/extdata/manualGating.xml
      sha256: d78a9587cb38cdd0a442c7b374b1c2ee99e945f8dcd326a3cbdeb15722cbca43
